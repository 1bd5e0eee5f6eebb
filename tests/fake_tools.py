"""A made-up cell whose server has a tool parser. Its grammar and its parser are written apart, as vLLM's are."""

import json
import re

import jsonschema

from .fake_cell import FakeCell, exact

CALL = re.compile(r'<call>\{"name": "(\w+)", "arguments": (.*?)\}</call>(?=<call>|$)', re.S)


def careful(text):
    return [(name, arguments) for name, arguments in CALL.findall(text)]


def hasty(text):
    """Stops at the first closing marker, even inside a string."""
    return careful(text) if text.count("</call>") == len(CALL.findall(text)) else []


def valid(schema, arguments):
    try:
        return jsonschema.Draft202012Validator(schema).is_valid(json.loads(arguments))
    except ValueError:
        return False


def ended(body, text):
    """The text as the request's stop strings and limit leave it, at a character for each token, and why it ended."""
    for stop in body.get("stop", ()):
        text = text.partition(stop)[0]
    limit = body.get("max_tokens") or body.get("max_output_tokens") or len(text) + 1
    if body.get("ignore_eos"):
        return text.ljust(limit, "!")[:limit], "length"
    return text[:limit], "stop" if len(text) < limit else "length"


def inner(item):
    return item.get(item["type"], item)


class ToolCell(FakeCell):
    """``admits(schema, arguments)`` is the grammar, or None where there is none. ``parse(text)`` gives the calls.

    ``flaw`` names one more thing that it gets wrong.
    """

    def __init__(self, admits=valid, parse=careful, refusal=None, flaw=None):
        super().__init__({"auto": exact})
        self.admits, self.parse, self.refusal, self.flaw = admits, parse, refusal, flaw

    def functions(self, tools, namespace=None):
        """Each tool as the model is shown it."""
        for tool in tools:
            if tool["type"] == "namespace":
                yield from self.functions(tool["tools"], tool["name"])
                continue
            shown = {**inner(tool), "own_name": inner(tool)["name"], "namespace": namespace}
            if tool["type"] == "custom":
                shown |= {"strict": "format" in tool and self.flaw != "format dropped", "custom": True}
                shown["parameters"] = {"format": tool.get("format")}
            if namespace:
                shown["name"] = f"{namespace}__{shown['name']}"
                shown["strict"] = shown.get("strict") and self.flaw != "namespace not strict"
            yield shown

    def allows(self, schema, arguments):
        if schema is True or not isinstance(schema.get("format"), dict):
            return self.admits(schema, arguments)
        return exact(schema["format"]["syntax"], schema["format"]["definition"], json.loads(arguments)["input"])

    def chosen(self, body, functions):
        """The word for the request's tool_choice, and the tools that it leaves."""
        choice = body.get("tool_choice", "auto")
        if isinstance(choice, str):
            return choice, functions
        subset = inner(choice) if choice["type"] == "allowed_tools" else {"mode": "required", "tools": [choice]}
        names = [inner(it)["name"] for it in subset["tools"]]
        kept = [it for it in functions if it["name"] in names or self.flaw == "subset widened"]
        return ("unguided", functions) if self.flaw == "subset ignored" else (subset["mode"], kept)

    def reply(self, body, orders, notes, seconds):
        if "tools" not in body:
            return self.plain_reply(body, orders, notes, seconds)
        name = next(iter(re.findall(r"gcx([a-p]{8})xcg", json.dumps(body))), "unmarked")
        offered = list(self.functions(body["tools"]))
        choice, functions = self.chosen(body, offered)
        text, written = orders[name]["text"], careful(orders[name]["text"])
        forced, is_plain = choice == "required", all(tool["type"] == "function" for tool in body["tools"])
        if "response_format" in body and not forced and (not written or self.flaw == "format blocks calls"):
            notes[name] |= {"masked_out": True}
            return self.plain_reply(body, orders, notes, seconds)
        schemas = {it["name"]: it["parameters"] if it.get("strict") else True for it in functions}
        binding = functions != offered or any(it.get("strict") for it in functions)
        guided = self.admits and (forced or (choice == "auto" and binding))
        if (guided and self.refusal) or (self.flaw == "functions only" and not is_plain):
            notes[name] = {}
            return {"status": 400, "body": json.dumps({"message": self.refusal or "not a function"})}
        allowed = not guided or all(tool in schemas and self.allows(schemas[tool], given) for tool, given in written)
        single = len(written) < 2 or body.get("parallel_tool_calls", True)
        if guided:
            tags = [
                {"type": "tag", "begin": f'<call>{{"name": "{tool}", "arguments": ', "end": "}</call>",
                 "content": {"type": "json_schema", "json_schema": schema}}
                for tool, schema in schemas.items()
            ]  # fmt: skip
            tag = {"format": {"type": "tags_with_separator", "tags": tags, "separator": "", "at_least_one": True}}
            notes[name] |= {"masked": True, "tag": json.dumps(tag)}
        if guided and not (allowed and single and (written or not forced)):
            notes[name] |= {"blocked_at": 0, "masked_out": True}
            return self.answer(body, None, [], "length")
        notes[name] |= {"completed": True, "stopped": True, "wrote": text}
        text, finish = ended(body, text)
        shown = {it["name"]: it for it in offered}
        calls = [(shown.get(tool, {"own_name": tool}), given) for tool, given in self.parse(text) if choice != "none"]
        return self.answer(body, None if calls else text, calls, "tool_calls" if calls else finish)

    def plain_reply(self, body, orders, notes, seconds):
        reply = super().reply(body, orders, notes, seconds)
        choices = json.loads(reply["body"])["choices"]
        for choice in (it for it in choices if it["finish_reason"] == "stop"):
            choice["text"], choice["finish_reason"] = ended(body, choice["text"])
        return {**reply, "body": json.dumps({"choices": choices})}

    def item(self, tool, arguments):
        names = {"name": tool["own_name"], "namespace": tool.get("namespace")}
        names = {"name": tool["name"]} if self.flaw == "namespace left in the name" and names["namespace"] else names
        if tool.get("custom"):
            return {"type": "custom_tool_call", **names, "input": json.loads(arguments)["input"]}
        return {"type": "function_call", **names, "arguments": arguments}

    def answer(self, body, content, calls, finish):
        items = [{**self.item(*call), "call_id": f"call_{place}"} for place, call in enumerate(calls)]
        if "input" in body:
            output = items or [{"type": "message", "content": [{"text": content}]}]
            reply = {"status": "incomplete" if finish == "length" else "completed", "output": output}
        else:
            message = {"content": content, "tool_calls": [{"id": item["call_id"], "function": item} for item in items]}
            reply = {"choices": [{"message": message, "finish_reason": finish}]}
        return {"status": 200, "body": json.dumps(reply)}
