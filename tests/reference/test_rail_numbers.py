"""A number keeps its value: each ordinary spelling of it passes exactly if it is valid."""

import json
from decimal import Decimal
from fractions import Fraction
from random import Random

import pytest

import guiderail

from .helpers import BYTES, accepts, after, compiled, wander


def spellings(value, shifts):
    """As people, Python, JavaScript, C and Fortran write it."""
    plain = format(value.normalize(), "f")
    yield from (plain, plain + ("0" if "." in plain else ".0"), plain + ("000" if "." in plain else ".00"))
    yield from (repr(float(value)), f"{float(value):e}", f"{float(value):.8E}")
    for shift in shifts:
        exponent = value.adjusted() - shift
        mantissa = format(value.scaleb(-exponent).normalize(), "f")
        yield from (f"{mantissa}e{exponent}", f"{mantissa}E{exponent:+03}", f"{mantissa}e{exponent:+04}")


@pytest.mark.parametrize("seed", range(60))
def test_every_ordinary_spelling_passes_exactly_if_its_value_is_valid(seed):
    random = Random(seed)

    def number():
        digits = random.choice([0, 1, 1, 5, 25, 101, 999, random.randint(1, 999), -1, -random.randint(1, 999)])
        return Decimal(digits).scaleb(random.randint(-7, 3))

    listed = [number() for _ in range(5)]
    low, high = sorted(listed[:2])
    step = Decimal(random.choice(["1e-5", "0.01", "0.25", "3", "0.0008", "1000", "1024"]))
    rules = [
        random.choice([({"minimum": low}, low.__le__), ({"exclusiveMinimum": low}, low.__lt__)]),
        random.choice([({"maximum": high}, high.__ge__), ({"exclusiveMaximum": high}, high.__gt__)]),
    ]
    rules = random.sample(rules, random.choice([0, 1, 2, 2]))
    rules += [
        [],
        [({"enum": listed}, listed.__contains__)],
        [({"not": {"enum": listed[2:]}}, lambda value: value not in listed[2:])],
        [({"multipleOf": step}, lambda value: Fraction(value) % Fraction(step) == 0)],
        [({"not": {"multipleOf": step % 1000 or 2}}, lambda value: Fraction(value) % Fraction(step % 1000 or 2) != 0)],
    ][seed % 5]
    schema = {"type": "number", "allOf": [True, *(rule for rule, _ in rules)]}
    guide = compiled(guiderail.json_schema, schema)

    def valid(value):
        return all(holds(value) for _, holds in rules)

    near = [each.scaleb(shift) for each in (*listed, step) for shift in (-1, 0, 1)]
    for value in [*near, *(number() for _ in range(25))]:
        for text in spellings(value, [0] if seed % 5 > 2 else [-1, 0, 1, 2]):
            if seed % 5 < 3 or len(value.normalize().as_tuple().digits) <= 3 or "e" not in text.lower():
                assert (guide is not None and accepts(guide, text)) == valid(value), (schema, text)
    for _ in range(15 if guide else 0):
        if (text := wander(guide, random, 30, favourites=b"e.-1")) is not None:
            assert valid(Decimal(text)), (schema, text)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"minimum": 1e-5, "maximum": 0.1}, ["5e-5", "1e-5", "1e-1", "10e-6"], ["9e-6", "2e-1", "1.0000001e-1"]),
        ({"enum": [1e-4, 1e-5, 1000]}, ["1e-4", "1e-05", "1e3"], ["1e-3", "1e-50"]),
        ({"enum": [0.1, 0.105]}, ["0.10", "0.1050"], ["0.101"]),
        ({"multipleOf": 1e-5}, ["5e-5", "1.2345678e2"], ["5e-6", "1.23456789e2"]),
        ({"minimum": -1, "maximum": 1}, ["-0", "-0.0", "-0.000000e+00"], ["-1.1e0"]),
        ({"type": "integer", "minimum": -5}, ["-0"], ["-00"]),
        ({"exclusiveMinimum": 0}, ["1e-300"], ["0e0", "1e-400"]),
        ({"maximum": 1.7976931348623157e308}, ["1.7976931348623157e+308"], ["1.8e308"]),
        ({"uniqueItems": True}, ["[1.50,15,150,1.505]", "[10.00,1]"], ["[1.50,1.5]", "[10,10.00]", "[[0.0],[0.00]]"]),
    ],
    ids=lambda value: json.dumps(value)[:30],
)
def test_numbers(schema, valid, invalid):
    guide = guiderail.json_schema(schema, BYTES)
    assert [text for text in valid + invalid if accepts(guide, text)] == valid


def test_zeros_do_not_make_an_item_new():
    guide = guiderail.json_schema({"items": {"enum": [1.5, 1.5001, 2]}, "uniqueItems": True}, BYTES)
    assert [after(guide, text) is not None for text in ("[1.5,1.500", "[1.5,1.5000", "[2.00,2")] == [True, False, False]
