"""The benchmark of answers, with no model: its tasks, its scorer and its table."""

import json

import pytest

import guiderail
from benchmarks.answers.__main__ import table
from benchmarks.answers.decoding import ARMS, UNMASKED
from benchmarks.answers.tasks import HARD, UNDECLARED, Task, score, tasks

from .helpers import BYTES, accepts

SCHEMA = {"properties": {"name": {"type": "string"}, "new": {}, "size": {}}, "required": ["name"]}
TASK = Task("t", "not named", "", SCHEMA, {"name": "Ab", "new": True})


def test_each_label_is_right_and_the_defaults_block_only_undeclared_keys():
    forms = [task.form for task in tasks()]
    assert (sum(map(forms.count, HARD)), forms.count(UNDECLARED)) == (108, 15)
    for task in tasks():
        assert score(task, text := json.dumps(task.answer)).right, task.id
        assert accepts(guiderail.json_schema(task.schema, BYTES), text) == (task.form != UNDECLARED), task.id


@pytest.mark.parametrize(
    ("output", "valid", "right", "invented"),
    [
        ('```json\n{"new": true, "size": null, "name": " ab"}\n```', True, True, False),
        ('{"name": "Ab", "new": 1}', True, False, False),
        ('{"name": "Ab"}', True, False, False),
        ('{"name": "Ab", "new": true, "size": 0}', True, False, False),
        ('{"name": "Ab", "new": true, "x": null}', True, False, True),
        ('{"new": true}', False, False, False),
        ("[]", False, False, False),
        (None, False, False, False),
    ],
)
def test_the_scorer(output, valid, right, invented):
    assert score(TASK, output) == (valid, right, invented)


def test_broken_and_mended_are_counted_against_no_mask():
    right, arms = json.dumps(TASK.answer), dict.fromkeys((UNMASKED, *ARMS))
    outputs = {"t": {**arms, UNMASKED: right}, **dict.fromkeys("uv", arms | {"guiderail": right})}
    assert "| guiderail | 2 | 2 | 1 | 2 | 0 |" in table([TASK._replace(id=name) for name in outputs], outputs)
