"""Sound streams of one call on each route, for tests to damage."""

import json

NAME, ARGUMENTS = "lookup", '{"word": "fjord"}'


def sse(events):
    named = ("event: " + event["type"] + "\n" if "type" in event else "" for event in events)
    return "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(named, events, strict=True))


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat_stream(name=NAME, arguments=ARGUMENTS, *, first=None, later=None, again=None):
    """``first`` and ``later`` are the fields of the call's first and later deltas, and ``again`` of their functions."""

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "chatcmpl-7", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}

    first = {"index": 0, "id": "call_a"} if first is None else first
    later = {"index": 0} if later is None else later
    rest = [{**later, "function": {"arguments": part, **(again or {})}} for part in halves(arguments)]
    calls = [{**first, "type": "function", "function": {"name": name}}, *rest]
    return [chunk({"role": "assistant"}), *(chunk({"tool_calls": [it]}) for it in calls), chunk({}, "tool_calls")]


def responses_stream(*, announced=True, deltas=ARGUMENTS, status="completed"):
    item = {"type": "function_call", "id": "fc_a", "call_id": "call_a", "name": NAME, "arguments": ARGUMENTS}
    response = {"id": "resp_7", "object": "response", "model": "m", "status": "in_progress", "output": []}
    added = [{"type": "response.output_item.added", "output_index": 0, "item": {**item, "arguments": ""}}]
    delta = {"type": "response.function_call_arguments.delta", "output_index": 0, "item_id": "fc_a"}
    events = [
        {"type": "response.created", "response": response},
        *(added if announced else ()),
        *({**delta, "delta": part} for part in halves(deltas)),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": f"response.{status}", "response": {**response, "status": status, "output": [item]}},
    ]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def messages_stream(*, index=0, arguments=ARGUMENTS):
    usage, use = {"input_tokens": 3, "output_tokens": 0}, {"type": "tool_use", "id": "toolu_a", "name": NAME}
    message = {"id": "msg_7", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    deltas = ({"type": "input_json_delta", "partial_json": part} for part in halves(arguments))
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": index, "content_block": {**use, "input": {}}},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 8}},
        {"type": "message_stop"},
    ]
