"""The same failure, in the forms in which people have it."""

import io
import json
import random
import tracemalloc

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from guidecheck.diagnose import diagnose_files, rules
from guidecheck.diagnose.logs import reader
from guidecheck.errors import UsageError

from .helpers import DIGEST, SITE, diagnose, traceback

ERROR = "AttributeError: 'Thing' object has no attribute 'größe'"
LOG = traceback(ERROR, "vllm/v1/engine/core.py", "xgrammar/matcher.py")
EXPECTED = diagnose(LOG).findings


def prefixed(prefix):
    return "".join(prefix + line for line in LOG.splitlines(keepends=True))


def read(tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    return diagnose_files([tmp_path / "log"], DIGEST)


@pytest.mark.parametrize(
    "text",
    [
        prefixed("ERROR 01-02 03:04:05 engine.py:9] "),
        prefixed("\x1b[1;36m(EngineCore_DP0 pid=12)\x1b[0;0m ERROR 01-02 03:04:05 [core.py:9] "),
        prefixed("[1;36m(Worker pid=12, ip=10.0.0.1)[0m [rank0]: "),
        prefixed("vllm-1  | "),
        prefixed("2026-01-02T03:04:05.123456789Z stderr F "),
        prefixed("Jan  2 03:04:05 box vllm[77]: "),
        prefixed("#12 3.456 "),
        prefixed("> "),
        prefixed("    |   "),
        "".join(json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in LOG.splitlines(keepends=True)),
        json.dumps({"level": "error", "message": LOG}),
        "\n".join(line.strip() for line in LOG.splitlines()),
        " ".join(LOG.split()),
        LOG.replace("\n", "\n\n"),
        LOG.replace(" ", "\u00a0"),
        LOG.replace('"', "&quot;"),
        f"### 问题\n启动失败，是显卡的问题吗？\n<details>\n\n```text\n{LOG}```\n</details>\nThanks!",
    ],
)
def test_prefixes_and_pastes(text):
    (finding,) = diagnose(text).findings
    assert (finding.id, finding.packages, finding.evidence[-1]) == ("mismatch-xgrammar", ("xgrammar",), ERROR)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, end):
    assert read(tmp_path, LOG.replace("\n", end).encode(encoding)).findings == EXPECTED


def test_a_legacy_encoding_or_a_rotated_log_is_still_read(tmp_path):
    assert read(tmp_path, "启动失败".encode("gbk") * 40 + b"\n" + LOG.encode()).findings == EXPECTED
    assert read(tmp_path, bytes(5000) + LOG.encode()).findings == EXPECTED


@pytest.mark.parametrize(
    "line",
    [
        "xgrammar==0.1.17",
        "xgrammar                 0.1.17",
        "xgrammar                 0.1.17       /src/xgrammar",
        "xgrammar   0.1.17   pypi_0    pypi",
        "[pip3] xgrammar==0.1.17",
        "[conda] xgrammar   0.1.17   py311h1234_0  conda-forge",
        "  - xgrammar=0.1.17=py311_0",
        " + xgrammar==0.1.17",
        "xgrammar @ file:///tmp/xgrammar-0.1.17-cp311-cp311-linux_x86_64.whl#sha256=ab",
        "# Editable install with no version control (xgrammar==0.1.17)\n-e /src/xgrammar",
        "Name: xgrammar\nVersion: 0.1.17",
        "Successfully installed lark-1.2.2 xgrammar-0.1.17",
        f"Requirement already satisfied: xgrammar>=0.1.6 in {SITE} (from vllm) (0.1.17)",
        "Uninstalled 1 package in 2ms\n + xgrammar==0.1.17\n - xgrammar==0.1.11",
        f'  File "{SITE}/xgrammar-0.1.17-py3.11-linux-x86_64.egg/xgrammar/a.py", line 1, in f',
    ],
)
def test_package_lists(line):
    assert diagnose(line).facts["xgrammar"] == "0.1.17"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b" \r\n\n", "empty"),
        (b"\xef\xbb\xbf", "empty"),
        (bytes(900), "binary"),
        (random.Random(1).randbytes(900), "binary"),
    ],
)
def test_empty_and_binary_input(tmp_path, data, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, data)


def test_a_long_log_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK", 1 << 16)
    noise = "".join(f"WARNING request {number:x} failed to be quick\n" for number in range(6000))
    (tmp_path / "log").write_text(noise + "x" * 6_000_000 + "\n" + LOG + noise[:200_000], encoding="utf-8")
    tracemalloc.start()
    try:
        findings = diagnose_files([tmp_path / "log"], DIGEST).findings
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert findings == EXPECTED
    assert peak < 3_000_000


@pytest.mark.parametrize("before", range(200, 260, 15))
def test_one_error_among_many_others_is_found_with_its_frames_wherever_the_blocks_end(monkeypatch, before):
    monkeypatch.setattr(reader, "CHUNK", 4096)
    words = random.Random(2)
    noise = [f"ERROR ValueError: {''.join(words.choices('ghijklmnop ', k=50))}\n" for _ in range(500)]
    assert diagnose("".join([*noise[:before], LOG, *noise[before:]])).findings == EXPECTED


@pytest.mark.parametrize("rule", rules.load().values(), ids=lambda rule: rule.id)
def test_skimming_misses_no_known_failure(monkeypatch, rule):
    monkeypatch.setattr(reader, "CHUNK", 1024)
    quiet = "INFO all is well\n" * 200
    assert [finding.id for finding in diagnose(f"{quiet}{rule.error}\n{quiet}").findings] == [rule.id]


@seed(1)
@settings(max_examples=25, deadline=None, database=None)
@given(st.integers(8, 90))
def test_where_the_stream_is_cut_makes_no_difference(size):
    text = LOG.replace("\n", "\r\n")
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    assert list(reader.lines(pieces)) == list(reader.lines(reader.decoded(io.BytesIO(text.encode()), "log")))


FRAGMENTS = [
    *LOG.splitlines(),
    "```",
    "During handling of the above",
    '{"choices": [{}]}',
    '{"prompt": 1, "guided_json": 2}',
]


@seed(2)
@settings(max_examples=40, deadline=None, database=None)
@given(
    st.lists(
        st.one_of(st.sampled_from(FRAGMENTS), st.text(alphabet=" \t\"'():,.[]{}=|>Eaä0\x1b\x00", max_size=30)),
        max_size=12,
    )
)
def test_any_text_gives_a_diagnosis_that_can_be_printed(lines):
    diagnosis = diagnose("\n".join(lines))
    assert json.loads(json.dumps(diagnosis.to_dict()))["findings"] == [
        finding.to_dict() for finding in diagnosis.findings
    ]
    assert diagnosis.to_text()


BANNER = "INFO 01-01 00:00:00 [api_server.py:1] vLLM API server version 0.35.0\n"


@pytest.mark.parametrize("before", [0, 200])
@pytest.mark.parametrize(
    "line",
    ["Segmentation fault", "Bus error", "Aborted (core dumped)", "Aborted", "Illegal instruction",
     "Floating point exception", "run.sh: line 3:    17 Aborted    vllm serve"],
)  # fmt: skip
def test_a_fatal_signal_is_never_called_clean(monkeypatch, line, before):
    monkeypatch.setattr(reader, "CHUNK", 1024)
    quiet = "INFO all is well\n" * before
    assert [finding.evidence[-1] for finding in diagnose(f"{BANNER}{quiet}{line}\n{quiet}").findings] == [line]


@pytest.mark.parametrize("padding", [990, 1_000, 40_000, 1_000_000])
def test_an_error_is_found_anywhere_in_a_long_line(padding):
    error, words = "ImportError: Numba needs NumPy 2.2 or less. ", "x " * padding
    assert diagnose(f"{BANNER}{words}{error}{words}\n").findings[0].id == "numba-refuses-numpy"


def test_a_cut_line_is_owned_up_to_but_a_long_prompt_is_no_error():
    assert "Lines longer than 2,000 characters: 1." in diagnose(BANNER + "x " * 2000).notes[0]
    assert diagnose(f"{BANNER}INFO Received request 1: {'x ' * 2000} RuntimeError: why?").findings == []
