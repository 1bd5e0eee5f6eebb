"""guiderail in a new process: none of the ways in which earlier guided decoders broke servers."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import guiderail
from guiderail.engine import jit
from guiderail.serving import guides

PACKAGE_PARENT = Path(guiderail.__file__).parents[1]

# Stands in for transformers, in this process and the next: a tokenizer that can be loaded again by its name.
TRANSFORMERS = """
from types import SimpleNamespace
names = {f"<0x{byte:02X}>": byte for byte in range(256)} | {f"word{n}": 256 + n for n in range(5000)}
class AutoTokenizer:
    def from_pretrained(name, **options):
        return SimpleNamespace(name_or_path=name, sp_model=None, eos_token_id=0, get_vocab=lambda: names)
"""


def run(code, folder, data=b"", **environment):
    environment = {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{PACKAGE_PARENT}", **environment}
    done = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True, env=environment, cwd=folder)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip(), done.stderr.decode()


def tokenizer():
    scope = {}
    exec(TRANSFORMERS, scope)
    return scope["AutoTokenizer"].from_pretrained("some/model")


def test_importing_changes_nothing(tmp_path):
    code = """
import asyncio, sys, warnings
warnings.simplefilter("error")
before = asyncio.run, asyncio.BaseEventLoop.run_forever, asyncio.Task
import guiderail, guiderail.cli, guiderail.serving.http.middleware
assert before == (asyncio.run, asyncio.BaseEventLoop.run_forever, asyncio.Task)
print(sorted({"numba", "lark", "torch", "vllm", "transformers", "nest_asyncio"} & set(sys.modules)))
"""
    assert run(code, tmp_path, HOME=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path)) == ("[]", "")
    assert list(tmp_path.iterdir()) == []


def test_a_processor_pickles_small_and_resumes_in_another_process_under_uvloop(tmp_path):
    pytest.importorskip("uvloop")
    (tmp_path / "transformers.py").write_text(TRANSFORMERS)
    processor = guiderail.RequestProcessor(guiderail.Constraint.regex("ab[cd]"), tokenizer())
    processor([97], np.zeros(5256))
    data = pickle.dumps(processor)
    assert len(data) < 500
    code = """
import pickle, sys, numpy, uvloop
async def main():
    logits = pickle.loads(sys.stdin.buffer.read())([97, 98], numpy.zeros(5256))
    print(numpy.flatnonzero(numpy.isfinite(logits)).tolist())
uvloop.run(main())
"""
    assert run(code, tmp_path, data) == ("[99, 100]", "")


def test_a_different_tokenizer_under_the_same_name_is_noticed(monkeypatch):
    name = guides.TokenizerName.of(tokenizer())
    other = SimpleNamespace(**{**vars(tokenizer()), "eos_token_id": 1})
    monkeypatch.setattr(guides, "_vocabularies", {})
    monkeypatch.setattr(guides.TokenizerName, "_load", lambda self: other)
    with pytest.raises(ValueError, match="not the one"):
        name.vocabulary()


def test_a_broken_numba_costs_one_warning(tmp_path):
    (tmp_path / "numba.py").write_text("raise SystemError('initialization of _internal failed')")
    code = """
import guiderail
vocabulary = guiderail.Vocabulary([b"a", b"b", b"ab", None], [3])
for pattern in ("ab", "b"):
    mask = vocabulary.new_mask()
    guiderail.regex(pattern, vocabulary).matcher().fill_mask(mask)
    print(mask[0], end=" ")
"""
    output, errors = run(code, tmp_path)
    assert output == "5 2"
    assert errors.count("numba does not work here (SystemError") == 1


def test_with_nowhere_to_cache_the_kernels_are_compiled_in_memory(monkeypatch):
    def compile_(numba, cache):
        if cache:
            raise RuntimeError("cannot cache function: no locator available")
        return "in memory"

    monkeypatch.setattr(jit, "_compile", compile_)
    with pytest.warns(RuntimeWarning, match="NUMBA_CACHE_DIR") as caught:
        assert jit._load() == "in memory"
    assert len(caught) == 1


def test_a_named_cache_folder_serves_another_copy_of_the_same_kernels(tmp_path):
    first, second = (jit._stand_in_source(str(tmp_path), "digest") for _ in range(2))
    assert first == second != jit._stand_in_source(str(tmp_path), "other")
    assert Path(first).stat().st_mtime == 0
    assert jit._stand_in_source(first, "digest") is None
