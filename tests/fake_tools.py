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


class ToolCell(FakeCell):
    """``admits(schema, arguments)`` is the grammar, or None where there is none. ``parse(text)`` gives the calls."""

    def __init__(self, admits=valid, parse=careful, refusal=None):
        super().__init__({"auto": exact})
        self.admits, self.parse, self.refusal = admits, parse, refusal

    def reply(self, body, orders, notes, seconds):
        if "tools" not in body:
            return super().reply(body, orders, notes, seconds)
        name = next(iter(re.findall(r"gcx([a-p]{8})xcg", json.dumps(body))), "unmarked")
        choice, functions = body.get("tool_choice", "auto"), [tool["function"] for tool in body["tools"]]
        if isinstance(choice, dict):
            functions = [it for it in functions if it["name"] == choice["function"]["name"]]
        schemas = {it["name"]: it["parameters"] if it.get("strict") else True for it in functions}
        forced = choice not in ("auto", "none")
        guided = self.admits and (forced or (choice == "auto" and any(it.get("strict") for it in functions)))
        if guided and self.refusal:
            notes[name] = {}
            return {"status": 400, "body": json.dumps({"message": self.refusal})}
        text, written = orders[name]["text"], careful(orders[name]["text"])
        allowed = (
            all(tool in schemas and self.admits(schemas[tool], given) for tool, given in written) if guided else True
        )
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
            return self.answer(None, [], "length")
        notes[name] |= {"completed": True, "stopped": True, "wrote": text}
        calls = [] if choice == "none" else self.parse(text)
        return self.answer(None if calls else text, calls, "tool_calls" if calls else "stop")

    @staticmethod
    def answer(content, calls, finish):
        message = {"content": content, "tool_calls": [{"function": {"name": n, "arguments": a}} for n, a in calls]}
        return {"status": 200, "body": json.dumps({"choices": [{"message": message, "finish_reason": finish}]})}
