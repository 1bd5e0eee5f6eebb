"""The results format and its folder."""

import json
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import msgspec
import pytest

from guidecheck import records
from guidecheck.errors import UsageError
from guidecheck.outcomes import Evidence, Outcome, worst
from guidecheck.records import reading
from guidecheck.store import Store
from guidecheck.util.scrub import MAX_LOG_LINES, scrub, trim
from tests.made_records import built

ONE = built(vllm="0.35.0", vendor="cuda", probe="regex", outcome="pass", evidence="served", date="2026-01-01T00:00:00Z")


def test_fields_of_a_later_release_are_kept(tmp_path):
    (tmp_path / "results.jsonl").write_text(json.dumps({**ONE.to_dict(), "novel": [1]}) + "\n")
    Store(tmp_path).add(replace(ONE, probe="json"))
    assert [item.extra for item in records.read(tmp_path)] == [{"novel": [1]}, {}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_files_saved_on_windows(tmp_path, encoding):
    (tmp_path / "results.jsonl").write_bytes(ONE.to_line().replace("\n", "\r\n").encode(encoding))
    assert records.read(tmp_path) == [ONE]


def test_a_torn_last_line_is_skipped_and_does_not_spoil_the_next(tmp_path, capsys):
    store = Store(tmp_path)
    store.path.write_text(ONE.to_line() + ONE.to_line()[:30])
    store.add(replace(ONE, probe="json"))
    assert "results.jsonl:2: skipped a torn last line" in capsys.readouterr().err
    assert [item.probe for item in records.read(tmp_path)] == ["regex", "json"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 4}, "format 4 is newer"),
        ({"outcome": "fine"}, "'fine'.*outcome"),
        ({"vllm": 35}, "Expected `str`.*vllm"),
        ({"data": {"flags": "--x"}}, "Expected `array`.*data.flags"),
        ({"data": {"others": {"a": {}}}}, "data.others"),
        ({"log": "../../etc/passwd"}, "log"),
        ({"data": {"others": {"a": {"outcome": "leaks", "like": "b"}}}}, "`like` one that has no detail"),
        ({"data": {"runs": [{"date": "2026-01-01", "log": "/etc/passwd"}]}}, "runs.*log"),
        ({"data": {"passed": ["a"], "runs": [{"date": "2026-01-01", "cases": []}]}}, "leave out `cases`"),
        ({"date": "yesterday"}, "ISO 8601"),
    ],
)
def test_a_bad_record_is_refused_and_the_file_left_whole(tmp_path, change, words):
    text = ONE.to_line() + json.dumps({**ONE.to_dict(), **change}) + "\n"
    (tmp_path / "results.jsonl").write_text(text)
    with pytest.raises(UsageError, match=f"results.jsonl:2: .*{words}"):
        Store(tmp_path)
    assert (tmp_path / "results.jsonl").read_text() == text


def test_merging_in_any_order():
    later = "2026-02-01T00:00:00Z"
    hardware = replace(ONE, evidence=Evidence.HARDWARE, outcome=Outcome.LEAKS)
    newer = replace(ONE, outcome=Outcome.TOO_STRICT, date=later)
    found = [ONE, hardware, newer, replace(hardware, outcome=Outcome.NOT_RUN, date=later)]
    for seed in range(10):
        assert records.merge(random.Random(seed).sample(found, len(found))) == [newer, hardware]


def test_unknowns_never_sum_to_a_pass():
    assert worst(["pass", "inconclusive"]) == "inconclusive"
    assert worst(["harness-error", "leaks", "pass"]) == "leaks"
    assert worst([]) == "not-run"


def test_logs_that_differ_only_in_times_and_ids_are_kept_once_whatever_the_order_of_a_merge(tmp_path):
    logs = {
        "a": "(Core pid=1) ERROR 01-02 03:04:05 cmpl-1f KeyError: 7\n",
        "b": "(Core pid=22) ERROR 01-03 04:05:06 cmpl-2e KeyError: 7\n",
        "c": "(Core pid=22) ERROR 01-03 04:05:06 cmpl-2e KeyError: 8\n",
    }
    for name, log in logs.items():
        Store(tmp_path / name).add(replace(ONE, variant=name, outcome=Outcome.CRASH), log)
    for order in ("abc", "cba"):
        Store(tmp_path / order).absorb(tmp_path / name for name in order)
    assert records.read(tmp_path / "abc") == records.read(tmp_path / "cba")
    a, b, c = ((tmp_path / "abc" / item.log).read_text() for item in records.read(tmp_path / "abc"))
    assert (a == b, a in logs.values(), c) == (True, True, logs["c"])
    assert len(list((tmp_path / "abc/logs").iterdir())) == 2


def write_many(folder, name):
    store = Store(folder)
    for number in range(30):
        store.add(replace(ONE, backend=name, variant=str(number), outcome=Outcome.CRASH), f"log {name} {number}")
        if number % 7 == 0:
            store.compact()


def test_two_runs_on_one_folder(tmp_path):
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(write_many, [tmp_path] * 2, "ab"))
    found = records.read(tmp_path)
    assert len({item.key for item in found}) == 60
    assert all((tmp_path / item.log).read_text() == f"log {item.backend} {item.variant}\n" for item in found)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("GET https://me:pw@index.corp.test/x/ failed", "GET <url> failed"),
        ('File "/opt/a/lib/python3.11/site-packages/vllm/x.py"', 'File "site-packages/vllm/x.py"'),
        ("in /home/alice/model", "in ~/model"),
        ("\x1b[31mAuthorization: Bearer abcdefgh123\x1b[0m", "Authorization: Bearer <secret>"),
        ("api_key='s3cr3t', api_key=None", "api_key='<secret>', api_key=None"),
        ("POST http://127.0.0.1:8000/v1/completions", "POST http://127.0.0.1:8000/v1/completions"),
    ],
)
def test_scrubbing(text, clean):
    assert scrub(text) == clean


def test_a_long_log_keeps_its_start_and_end():
    lines = trim("\n".join(map(str, range(5000)))).splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("0", "4999", MAX_LOG_LINES + 1)


def test_the_published_schema_and_the_reader_name_the_same_fields():
    checked = msgspec.json.schema(reading._Stored)["$defs"]
    published = records.SCHEMA["properties"]
    assert checked["_Stored"]["properties"].keys() == published.keys()
    assert set(checked["_Stored"]["required"]) == set(records.SCHEMA["required"])
    assert checked["_Data"]["properties"].keys() == published["data"]["properties"].keys()
    assert records.SCHEMA["$defs"]["outcome"]["enum"] == list(Outcome)
    assert published["evidence"]["enum"] == list(Evidence)
