"""Calls in each notation, written here by hand so that they owe nothing to guiderail's own descriptions."""

import json
from functools import cache

from guiderail.calls import choosing, learning
from guiderail.calls.templates import Template


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def bare(value, spell=dumps):
    return value if isinstance(value, str) else spell(value)


def marked(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{marked(inner, quote)}" for key, inner in sorted(value.items())) + "}"
    if isinstance(value, list):
        return "[" + ",".join(marked(inner, quote) for inner in value) + "]"
    return quote + value + quote if isinstance(value, str) else dumps(value)


def each(template, arguments, spell=bare, separator=""):
    return separator.join(
        template.format(key=key, value=spell(value), is_text=dumps(isinstance(value, str)))
        for key, value in arguments.items()
    )


def indented(value):
    return json.dumps(value, indent=2, ensure_ascii=False).replace("😀", "\\ud83d\\ude00")


def in_cdata(value):
    return f"<![CDATA[{value}]]>" if isinstance(value, str) and {*"<&\n"} & {*value} else bare(value, repr)


def run(call, opening="", separator="", closing=""):
    return lambda calls: opening + separator.join(call(*it) for it in calls) + closing


WRITERS = {
    "tagged-json": run(lambda n, a: f"<call>\n{dumps({'name': n, 'arguments': a})}\n</call>", separator="\n"),
    "escaped-json": run(lambda n, a: f"[CALL]{n}[ARGS]{indented(a)}"),
    "bare-json": run(lambda n, a: dumps({"name": n, "parameters": a})),
    "list-name-last": run(lambda n, a: dumps({"arguments": a, "name": n}), "[", ", ", "]"),
    "opened-only": run(lambda n, a: dumps({"name": n, "arguments": a}), "<|calls|>", " | "),
    "dict": run(lambda n, a: f'<call>{{"name": "{n}", "arguments": {a!r}}}</call>'),
    "numbered": run(lambda n, a: f"<|c|>functions.{n}:3<|a|>{dumps(a)}<|/c|>", "<|s|>", "", "<|/s|>"),
    "keywords": run(lambda n, a: f"{n}({each('{key}={value}', a, repr, ', ')})", "[", ", ", "]"),
    "marked": run(lambda n, a: f"<|call>call:{n}{marked(a, '<|q|>')}<call|>"),
    "all-marked": run(
        lambda n, a: f"<go>call:{n}{{{each('{key}:<q>{value}<q>', a, lambda it: bare(it, repr), ',')}}}</go>"
    ),
    "lines": run(
        lambda n, a: (
            f"<call>\n<function={n}>\n" + each("<parameter={key}>\n{value}\n</parameter>\n", a) + "</function>\n</call>"
        ),
        separator="\n",
    ),
    "pairs": run(lambda n, a: f"<call>{n}{each('<k>{key}</k><v>{value}</v>', a)}</call>"),
    "typed": run(
        lambda n, a: f'<i name="{n}">\n' + each('<p name="{key}" string="{is_text}">{value}</p>\n', a) + "</i>\n",
        "<calls>\n",
        "",
        "</calls>",
    ),
    "cdata": run(lambda n, a: f'<f name="{n}">' + each('<p name="{key}">{value}</p>', a, in_cdata) + "</f>"),
}


@cache
def syntax_of(notation):
    found = learning.learn(WRITERS[notation])
    assert found
    return found


def template_of(write, prompt="", lead=""):
    """A chat template whose assistant writes its calls that way."""

    def render(messages, tools, goes_on):
        text = f"<|system|>{prompt}<|end|>"
        for message in messages:
            calls = [(it["function"]["name"], json.loads(it["function"]["arguments"])) for it in calls_in(message)]
            own = lead if message["role"] == "assistant" else ""
            text += f"<|{message['role']}|>\n{own}{message['content'] or ''}{write(calls) if calls else ''}<|end|>\n"
        return text + ("<|assistant|>\n" if goes_on else "")

    return Template(render, ["<|end|>"])


def calls_in(message):
    return message.get("tool_calls", ())


def named(name, reads=True, tag=None):
    return choosing.NamedParser(name, tag, lambda text: reads)
