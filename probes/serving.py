"""Constraints in the ways that production uses them: batched, streamed, as tools, and after reasoning."""

from __future__ import annotations

import json
import re
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import bodies, release
from .server import Server
from .steering import judge
from .verdict import Verdict, quote
from .writing import Attempt, Writer, steer

SECONDS = 60
_SCHEMA = {
    "type": "object",
    "properties": {"unit": {"type": "string", "enum": ["kelvin"]}},
    "required": ["unit"],
    "additionalProperties": False,
}
_JSON = {
    "kind": "json",
    "constraint": _SCHEMA,
    "valid": [['{"unit": "kelvin"}', '{"unit":"kelvin"}']],
    "invalid": ['{"unit": "miles"}', '{"unit":"miles"}'],
}
_REGEX: dict[str, Any] = {
    "kind": "regex",
    "constraint": "[a-c]{2}-[0-9]{3}",
    "valid": ["ab-123"],
    "invalid": ["ab-12x"],
}
_CHOICE: dict[str, Any] = {"kind": "choice", "constraint": ["north", "south"], "valid": ["south"], "invalid": ["west"]}
_MULTIPLE = {"kind": "json", "constraint": {"type": "integer", "multipleOf": 7}, "valid": ["14"], "invalid": ["15"]}
_WORDS = {
    "kind": "lark",
    "constraint": "start: word WS word\nword: /[a-z]+/\n%import common.WS\n",
    "valid": ["cats purr"],
    "invalid": ["cats"],
}
_FUNCTION = {"name": "convert", "description": "Convert.", "parameters": _SCHEMA}
_PROTOCOL = ("entrypoints/**/protocol*.py", "entrypoints/**/protocol/*.py")
_TOOL_FLAGS = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
_THINKING_TEMPLATE = (
    "{% for message in messages %}{{ message['content'] }}\n{% endfor %}"
    "{% if enable_thinking is defined and not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
)


def _needs(server: Server, *cases: dict[str, Any]) -> Verdict | None:
    """A serving case can show nothing about a constraint that fails by itself."""
    for case in cases:
        alone = judge(server, case, seconds=SECONDS)
        if alone.outcome != "pass":
            return Verdict("inconclusive", f"the {case['kind']} constraint is {alone.outcome} even when sent plainly")
    return None


def _judged(server: Server, case: dict[str, Any], endpoint: str = "completions") -> Verdict:
    """A case's verdict, with its constraint, against which the host judges any stray output."""
    verdict = judge(server, case, endpoint, SECONDS)
    verdict.data["case"] = {name: case[name] for name in ("kind", "constraint")}
    return verdict


@contextmanager
def _restarted(server: Server, flags: list[str], model: str | None = None) -> Iterator[Server]:
    """A server with more flags, in place of the one that runs."""
    server.stop()
    other = Server(server.workspace, {**server.setup, "flags": [*server.setup.get("flags", ()), *flags]}, model)
    try:
        yield other
    finally:
        other.stop()


def _concurrent(server: Server) -> Verdict:
    """Each request must get its own mask, or none, when they share a batch."""
    if failed := _needs(server, _REGEX, _CHOICE):
        return failed
    wanted = [(case, case[part][0], part == "valid") for case in (_REGEX, _CHOICE) for part in ("valid", "invalid")]
    wanted = [*wanted, ({}, "no constraint, so any text at all may come out of this request", True)] * 3
    exchange = server.job.exchange
    orders = [steer(text, shortest=True) for _, text, _ in wanted]
    names = [exchange.place({**order, "as_first": True}) for order in orders]
    requests = [
        Writer(server, case, "completions", SECONDS).request([name], 80, constrained=bool(case))
        for (case, _, _), name in zip(wanted, names)
    ]
    for (case, text, valid), order, name, reply in zip(wanted, orders, names, server.send(requests, SECONDS)):
        if reply.failure:
            return reply.failure
        if Attempt(order, reply, range(1), exchange.collect(name)).written != valid:
            detail = f"in a mixed batch {quote(text)} {'is blocked' if valid else 'got through'}"
            detail += f" under {case.get('kind', 'no constraint')}"
            return Verdict("too-strict" if valid else "leaks", detail, {"counterexample": text})
    return Verdict("pass", f"{len(wanted)} requests at once")


def _with(extra: dict[str, Any]) -> Callable[[Server], Verdict]:
    return lambda server: _needs(server, _REGEX) or _judged(server, {**_REGEX, "extra": extra}, "chat")


def _slow_compile(server: Server) -> Verdict:
    """Other requests must keep flowing while a constraint with millions of states compiles, or is refused."""
    server.warm_up()
    case = {"kind": "regex", "constraint": "[ab]*a[ab]{21}"}
    exchange, started = server.job.exchange, time.monotonic()
    name = exchange.place({**steer("a" * 22), "as_first": True})
    slow = Writer(server, case, "completions", 15).request([name], 24, constrained=True)
    waits = [0.0]
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(server.send, [slow], 15)
        while not pending.done() and time.monotonic() - started < 7:
            waits.append(server.seconds_to_answer(7))
            time.sleep(0.2)
        failure = pending.result()[0].failure
    others = "other requests " + ("stalled behind it" if max(waits) > 5 else "kept flowing")
    if failure is None or failure.outcome == "refused":
        return Verdict("timeout" if max(waits) > 5 else "pass", f"{'refused' if failure else 'answered'}; {others}")
    return Verdict(failure.outcome, f"{failure.detail}; {others}", log=failure.log)


def _wander_tools(server: Server, tool_choice: object) -> Verdict:
    """Releases spell a tool call in different ways, so wander and judge the call that the client is handed."""
    # Where tools have `strict`, a release promises valid arguments only with it.
    has_strict = re.search(r"class FunctionDefinition.*\n(?:    .*\n)*?    strict:", release.source(*_PROTOCOL))
    tool = {"type": "function", "function": {**_FUNCTION, **({"strict": True} if has_strict else {})}}
    case = {"fields": {"tool_choice": tool_choice, "tools": [tool]}}
    orders = [{"mode": "wander", "seed": seed, "max_tokens": 120} for seed in range(4)]
    attempts = Writer(server, case, "chat", SECONDS).write(orders)
    if attempts[-1].reply.failure:
        return attempts[-1].reply.failure
    finished = [attempt for attempt in attempts if attempt.finished]
    for attempt in finished:
        try:
            right = attempt.reply.tools[0] == "convert" and json.loads(attempt.text) == {"unit": "kelvin"}
        except ValueError:
            right = False
        if not right:
            outcome = "leaks" if attempt.notes.get("masked") else "ignored"
            return Verdict(outcome, f"no valid call in {quote(attempt.text)}", {"counterexample": attempt.text})
    if not finished:
        return Verdict("inconclusive", "no output finished")
    return Verdict("pass", f"{len(finished)} wandered outputs were valid calls", {"request": case["fields"]})


def _tools(server: Server, tool_choice: object, mark: str) -> Verdict:
    if not re.search(mark, release.source(*_PROTOCOL)):
        return Verdict("absent", "the release does not take this tool_choice")
    verdict = _needs(server, _JSON) or _wander_tools(server, tool_choice)
    if verdict.outcome == "refused" and "tool-call-parser" in verdict.detail:
        with _restarted(server, _TOOL_FLAGS) as other:
            verdict = _started(other) or _wander_tools(other, tool_choice)
            verdict.data["flags"] = _TOOL_FLAGS
    return verdict


def _started(server: Server) -> Verdict | None:
    verdict = server.start()
    return None if verdict.outcome == "pass" else verdict


def _responses(server: Server) -> Verdict:
    if not release.server_mentions('"/v1/responses"'):
        return Verdict("absent", "the release has no Responses API")
    fields = {"text": {"format": {"type": "json_schema", "name": "unit", "schema": _SCHEMA}}}
    return _needs(server, _JSON) or _judged(server, {**_JSON, "fields": fields}, "responses")


def _thinking_model(server: Server) -> str | None:
    """The model with ``<think>`` tokens, made by renaming two special tokens that it does not use."""
    source, target = Path(server.model), server.workspace.scratch / "thinking"
    if not (source / "tokenizer.json").exists() or not (source / "tokenizer_config.json").exists():
        return None
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    config = json.loads((source / "tokenizer_config.json").read_text(encoding="utf-8"))
    added = {entry["content"]: entry for entry in tokenizer["added_tokens"]}
    in_use = json.dumps({name: value for name, value in config.items() if name.endswith("_token")})
    spare = [] if "<think>" in added else [name for name in added if name not in in_use][-2:]
    if "<think>" not in added and len(spare) < 2:
        return None
    for old, new in zip(spare, ("<think>", "</think>")):
        added[old].update(content=new, special=False)
        if old in tokenizer["model"]["vocab"]:
            tokenizer["model"]["vocab"][new] = tokenizer["model"]["vocab"].pop(old)
    for name in ("added_tokens_decoder", "additional_special_tokens"):
        config.pop(name, None)
    target.mkdir(exist_ok=True)
    shutil.copyfile(source / "config.json", target / "config.json")
    (target / "tokenizer.json").write_text(json.dumps(tokenizer))
    config.update(chat_template=_THINKING_TEMPLATE, tokenizer_class="PreTrainedTokenizerFast")
    (target / "tokenizer_config.json").write_text(json.dumps(config))
    return str(target)


def _reasoning(server: Server, thinking: bool) -> Verdict:
    qwen3 = release.has("reasoning/*qwen3*.py", "parser/*qwen3*.py")
    if not release.server_mentions("--reasoning-parser") or not (thinking or qwen3):
        return Verdict("absent", "the release has no reasoning parser" + ("" if thinking else " that can be off"))
    model = _thinking_model(server)
    if model is None:
        return Verdict("not-run", "the model's tokenizer cannot be given <think> tokens")
    if failed := _needs(server, _REGEX):
        return failed
    flags = ["--reasoning-parser", "qwen3" if qwen3 else "deepseek_r1"]
    flags += ["--enable-reasoning"] if release.server_mentions("--enable-reasoning") else []
    case = {**_REGEX, "extra": {"chat_template_kwargs": {"enable_thinking": thinking}}}
    if thinking:
        case["lead"] = "<think>Let me see.</think>"
    with _restarted(server, flags, model) as other:
        verdict = _started(other) or _judged(other, case, "chat")
    verdict.data["flags"] = flags
    return verdict


def _request_order(server: Server, case: dict[str, Any]) -> Verdict:
    """What ``auto`` gives to another backend must work as well after other requests as it does first."""
    if (server.engine, server.setup["backend"]) != ("V1", "auto"):
        return Verdict("absent", "only V1's auto chooses a backend for the whole engine")
    verdict = _needs(server, case) or _judged(server, {**case, "in_order": True})
    if verdict.outcome not in ("pass", "inconclusive"):
        verdict.detail = f"it holds as a server's first guided request, but after a choice: {verdict.detail}"
    verdict.data["request"] = bodies.constraint_fields(case)[1]
    return verdict


CASES: dict[str, Callable[[Server], Verdict]] = {
    "concurrent": _concurrent,
    "streaming": _with({"stream": True}),
    "n": _with({"n": 3, "temperature": 1}),
    "request-order": lambda server: _request_order(server, _MULTIPLE),
    "request-order-cfg": lambda server: _request_order(server, _WORDS),
    "responses": _responses,
    "tool-named": lambda server: _tools(server, {"type": "function", "function": {"name": "convert"}}, "NamedTool"),
    "tool-required": lambda server: _tools(server, "required", r"Literal\[[^\]]*\"required\""),
    "slow-compile": _slow_compile,
    "reasoning-on": lambda server: _reasoning(server, True),
    "reasoning-off": lambda server: _reasoning(server, False),
}
