"""A secret is hidden however it comes back."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from guidecheck.util.scrub import scrub
from guidecheck.util.secrets import redact

SECRET = 'made-up/01 23+45&67"89é'


def b64(text):
    return base64.b64encode(text.encode()).decode()


FORMS = {
    "plain": str,
    "JSON": json.dumps,
    "JSON with escaped slashes": lambda text: json.dumps(text).replace("/", "\\/"),
    "JSON in JSON": lambda text: json.dumps(json.dumps(text).replace("/", "\\/")),
    "all escaped": lambda text: "".join(f"\\u{ord(char):04X}" for char in text),
    "bytes": lambda text: repr(text.encode()),
    "URL": lambda text: quote(text, safe=""),
    "URL twice": lambda text: quote(quote(text)),
    "form": quote_plus,
    "HTML": lambda text: html.escape(text).replace("/", "&#x2F;"),
    "hexadecimal": lambda text: text.encode().hex(),
    **{f"base64 after {size}": lambda text, size=size: b64("x" * size + text + "!") for size in range(3)},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_is_hidden_in_an_answer_and_in_a_log(form, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", SECRET)
    for hidden in (redact(f"got {form(SECRET)} here", [SECRET]), scrub(f"got {form(SECRET)} here")):
        before, _, after = hidden.partition("<secret>")
        assert len(before) < 12 and len(after) < 12 and after.endswith(" here"), hidden


def test_a_short_key_is_hidden_only_where_it_stands_alone():
    assert redact("a test of the latest", ["test", ""]) == "a <secret> of the latest"
