"""Random calls and damaged ones. `python -m tests.reference.call_fuzz 600` fuzzes the reader for so many seconds."""

import json
import random
import sys
import time

import jsonschema

from benchmarks.coverage import BYTES
from benchmarks.oracles import allowed
from guiderail import Constraint, Guide
from guiderail.calls import families, frames
from guiderail.calls.offer import Offer, Tool
from guiderail.calls.reader import CallReader
from guiderail.calls.types import types_of

from .writers import WRITERS, syntax_of

NAMES = ("get_weather", "fs.read-file", "天气")
WORDS = [*"a é😀\"'\\\n\t{}[](),:=<>&/0", "  ", "007", "true", "None", "\r\n", "\\n", "\x01", "</v>", "</p>", "</call>"]
WORDS += ["</parameter>x", "<function=f>", '{"name": ', "```", "'''", "]]>x"]
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def text(chance):
    return "".join(chance.choices(WORDS, k=chance.randrange(6))) + chance.choice(["", "", "\n"])


def value(chance, depth=0):
    kind = chance.randrange(8 if depth < 3 else 6)
    if kind == 6:
        return [value(chance, depth + 1) for _ in range(chance.randrange(3))]
    if kind == 7:
        return members(chance, depth + 1)
    numbers = [chance.randint(-(10**20), 10**20), chance.choice([0.5, -2.25, 5e-05, 1e22])]
    return [None, chance.random() < 0.5, *numbers, text(chance), text(chance)][kind]


def members(chance, depth=0):
    keys = chance.sample(["a", "name", "arguments", "file_path", "größe", "x-y"], chance.randrange(4))
    return {key: value(chance, depth) for key in keys}


def calls_and_schemas(chance):
    """Calls of different tools, each with a schema whose types stand behind `$ref`."""
    calls = [(name, members(chance)) for name in chance.sample(NAMES, chance.randint(1, 3))]
    return calls, {
        name: {
            "properties": {key: {"$ref": f"#/$defs/{TYPES.get(type(it), 'null')}"} for key, it in own.items()},
            "required": list(own),
            "$defs": {kind: {"type": kind} for kind in (*TYPES.values(), "null")},
        }
        for name, own in calls
    }


def cuts(chance, whole):
    most, at = chance.choice([1, 3, 12, 60]), 0
    while at < len(whole):
        yield whole[at : (at := at + chance.randint(1, most))]


def read(syntaxes, schemas, pieces, **options):
    """The text, and each call's name, arguments and whether it is whole."""
    reader = CallReader(
        syntaxes, schemas, lambda n, key: types_of(json.dumps(schemas.get(n, {}))).kinds(key), **options
    )
    for piece in pieces:
        reader.feed(piece)
    reader.feed("", True)
    return "".join(reader.text), [(call.name, call.arguments, call.is_whole) for call in reader.calls]


def whole_calls(syntaxes, schemas, answer):
    return [(name, json.loads(own)) for name, own, is_whole in read(syntaxes, schemas, [answer])[1] if is_whole]


def mask(syntaxes, schemas, strict=True, **options):
    own = {name: json.dumps(it if strict else types_of(json.dumps(it)).loose_schema()) for name, it in schemas.items()}
    offer = Offer(tuple(syntaxes), tuple(Tool(name, it, strict) for name, it in own.items()), **options)
    return Guide(Constraint("calls", offer.as_text()), BYTES)


def damaged(chance, whole):
    for _ in range(chance.randint(1, 4)):
        start, end = sorted(chance.randrange(len(whole) + 1) for _ in range(2))
        put = chance.choice(["", "", text(chance), whole[start:end] * 2, " " * 200, "[" * 3000])
        whole = whole[:start] + put + whole[chance.choice([start, start + 1, end, len(whole)]) :]
    return whole


def check_damaged(chance, notation):
    """No damage raises, depends on the cuts, or leaves a call that is whole and not JSON, or the reverse."""
    (calls, schemas), syntaxes = calls_and_schemas(chance), [syntax_of(notation), *chance.choice(OTHERS)]
    answer = damaged(chance, text(chance) + WRITERS[notation](calls))
    found = read(syntaxes, schemas, [answer])
    assert found == read(syntaxes, schemas, cuts(chance, answer)), answer
    for _, arguments, is_whole in found[1]:
        try:
            is_json = isinstance(json.loads(arguments), dict)
        except ValueError:
            is_json = False
        except RecursionError:
            continue
        assert is_json == is_whole, answer


OTHERS = [(), (), *families.BY_PARSER.values(), *families.IN_MESSAGES]


def walk(chance, guide, hints):
    """An output that the mask allows, made mostly of the starts of `hints`, or None if it grew too long."""
    matcher, written = guide.matcher(), bytearray()
    while len(written) < 500:
        if matcher.is_accepting and chance.random() < 0.15:
            return written.decode()
        before = len(written)
        for byte in chance.choice(hints).encode():
            if not matcher.advance(byte):
                break
            written.append(byte)
        if len(written) == before and len(options := [it for it in allowed(matcher) if it < 256]) < 90 and options:
            written.append(byte := chance.choice([it for it in options if it > 32] or options))
            matcher.advance(byte)
    return None


def check_walks(chance, syntaxes, schemas, valid, walks):
    """Whatever the mask lets through is read as whole calls that keep to their schemas. Return how many were seen."""
    guides, seen = {forced: mask(syntaxes, schemas, is_forced=forced) for forced in (False, True)}, 0
    pieces = frames.pieces(valid)
    hints = [valid[(start := chance.randrange(len(valid))) : start + 40] for _ in range(30)]
    hints += [*pieces, *WORDS, *schemas, valid, valid[:30], valid[:45], "5", "1"]
    for forced in chance.choices([False, True], k=walks):
        if (answer := walk(chance, guides[forced], hints)) is not None:
            calls = read(syntaxes, schemas, [answer])[1]
            assert calls or not forced, answer
            for name, arguments, is_whole in calls:
                assert is_whole and jsonschema.Draft202012Validator(schemas[name]).is_valid(json.loads(arguments)), (
                    answer
                )
            seen += len(calls)
    return seen


if __name__ == "__main__":
    end, count, slowest = time.monotonic() + float(sys.argv[1]), 0, 0.0
    while (began := time.monotonic()) < end:
        seeded = random.Random(count := count + 1)
        check_damaged(seeded, seeded.choice(sorted(WRITERS)))
        slowest = max(slowest, time.monotonic() - began)
    sys.stdout.write(f"{count} damaged answers, no fault; the slowest took {slowest:.2f} s\n")
