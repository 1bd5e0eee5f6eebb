"""The V0 stand-in, under a pretend engine with the interfaces of its first and its last era."""

import importlib
import sys
from collections import namedtuple
from types import SimpleNamespace as Thing

import numpy as np
import pytest

from probes.exchange import VARIABLE, Exchange
from probes.standin import picker, tokenizing, vocabulary

STOP = 128
VOCABULARY = vocabulary.Vocabulary({byte: bytes([byte]) for byte in range(STOP)}, STOP)


class Tensor(np.ndarray):
    def numpy(self):
        return np.asarray(self)


def apply_processors(logits, metadata):
    for row, (group, data) in enumerate(metadata.sampled if hasattr(metadata, "sampled") else old_rows(metadata)):
        for processor in group.logits_processors:
            logits[row] = processor(data.output_token_ids, logits[row])
    return logits


def old_rows(metadata):
    return [(params, metadata.seq_data[seq]) for seqs, params in metadata.seq_groups for seq in seqs]


def prepare(groups, *_):
    """As vLLM does, give no row to a prompt that is still being read in chunks."""
    sampled, described = [], []
    for group in groups:
        seqs = list(group.seq_data) if group.do_sample else []
        described.append(
            Thing(seq_ids=list(group.seq_data), sample_indices=range(len(sampled), len(sampled) + len(seqs)))
        )
        sampled += [(group.sampling_params, group.seq_data[seq]) for seq in seqs]
    return Thing(seq_groups=described, selected_token_indices=sampled, sampled=sampled)


class XGrammarProcessor:
    """Allows one word."""

    def __init__(self, word):
        self.tokens = [*word.encode(), STOP]

    def __call__(self, output, row):
        return np.where(np.arange(STOP + 1) == self.tokens[len(output)], row, -np.inf)


class Engine:
    def __init__(self, worker, new_era):
        self.worker, self.new_era, self.groups, self.exchange = worker, new_era, [], Exchange()

    def add(self, text, processor=None, n=1, do_sample=True):
        name = self.exchange.place({"mode": "steer", "text": text})
        data = Thing(prompt_token_ids=list(self.exchange.prompt(name).encode()), output_token_ids=[])
        params = Thing(n=n, max_tokens=50, logits_processors=[processor] if processor else [])
        group = Thing(seq_data={len(self.groups): data}, sampling_params=params, is_prompt=True, token_chunk_size=1)
        vars(group).update(name=name, output=data.output_token_ids, do_sample=do_sample)
        self.groups.append(group)
        return group

    def step(self):
        running = [group for group in self.groups if STOP not in group.output]
        if self.new_era:
            outputs = self.worker.execute_model(Thing(seq_group_metadata_list=running))[0].outputs
        else:
            outputs = self.worker.execute_model(seq_group_metadata_list=running)
        for group, output in zip(running, outputs, strict=True):
            group.output += [sample.token for sample in output.samples[:1]]
            group.is_prompt = not output.samples
        return outputs


@pytest.fixture(params=[False, True], ids=["0.3", "0.10"])
def engine(request, tmp_path, monkeypatch):
    new_era = request.param
    sequence = Thing(
        SequenceOutput=namedtuple("SequenceOutput", "parent token logprobs"),
        SequenceGroupOutput=namedtuple("SequenceGroupOutput", "samples prompt_logprobs"),
        SamplerOutput=Thing if new_era else "only a name for a list",
    )
    metadata = type("SamplingMetadata", (), {"prepare": staticmethod(prepare)} if new_era else {})
    modules = {
        "torch": Thing(zeros=lambda *shape: np.zeros(shape).view(Tensor)),
        "vllm": Thing(sequence=sequence),
        "vllm.sequence": sequence,
        "vllm.model_executor.sampling_metadata": Thing(SamplingMetadata=metadata),
        "vllm.model_executor.layers.logits_processor": Thing(_apply_logits_processors=apply_processors)
        if new_era
        else None,
        "vllm.model_executor.layers.sampler": Thing() if new_era else Thing(_apply_logits_processors=apply_processors),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    monkeypatch.setattr(tokenizing, "served", lambda config: VOCABULARY)
    config = Thing(tokenizer="", model="", max_model_len=64, get_vocab_size=lambda: STOP + 1)
    yield Engine(importlib.import_module("probes.standin.v0").Worker(config), new_era)
    for name in ("v0", "worker"):
        del sys.modules[f"probes.standin.{name}"]


def test_each_sequence_meets_its_own_processor_or_none(engine):
    groups = [
        engine.add("yes", XGrammarProcessor("yes")),
        engine.add("any"),
        engine.add("yet", XGrammarProcessor("yes")),
    ]
    for _ in range(4):
        engine.step()
    assert [VOCABULARY.decode(group.output) for group in groups] == [b"yes", b"any", b"yes"]
    valid, free, invalid = (engine.exchange.collect(group.name) for group in groups)
    masked = {"engine": "V0", "masked": True, "answered_by": "xgrammar", "mask_by": "vllm._apply_logits_processors"}
    assert valid == {**masked, "completed": True}
    assert free == {"engine": "V0", "completed": True}
    assert invalid == {**masked, "blocked_at": 2, "masked_out": True}


def test_a_prompt_forks_into_n_sequences(engine):
    engine.add("a", n=3)
    assert [sample.token for sample in engine.step()[0].samples] == [ord("a")] * 3


@pytest.mark.parametrize("engine", [True], indirect=True)
def test_a_prompt_in_chunks_gets_no_token_and_shifts_no_row(engine):
    waiting, running = engine.add("no", do_sample=False), engine.add("ok", XGrammarProcessor("ok"))
    engine.step()
    assert (waiting.output, running.output) == ([], [ord("o")])


def test_a_blocked_output_that_drags_on_has_its_limit_lowered(engine, monkeypatch):
    monkeypatch.setattr(picker, "_STRAY_SECONDS", -1)
    blocked, free = engine.add("x", XGrammarProcessor("slow")), engine.add("x")
    engine.step()
    assert (blocked.sampling_params.max_tokens, free.sampling_params.max_tokens) == (1, 50)


def test_a_processors_exception_is_vllms_and_the_stand_ins_own_is_not(engine, monkeypatch):
    engine.add("a", lambda *_: {}["theirs"])
    with pytest.raises(KeyError, match="theirs"):
        engine.step()
    assert engine.exchange.fault() is None
    monkeypatch.setattr(picker.TokenPicker, "scores", lambda *_: {}["ours"])
    with pytest.raises(KeyError, match="ours"):
        engine.step()
    assert "ours" in engine.exchange.fault()
