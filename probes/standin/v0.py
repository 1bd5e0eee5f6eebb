"""The stand-in for the V0 engine. The release's own ``_apply_logits_processors`` applies every constraint."""

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import Any

from vllm import sequence
from vllm.model_executor.sampling_metadata import SamplingMetadata

from .picker import TokenPicker
from .worker import StandIn, backend_of, under_test


def _find(name: str, *modules: str) -> Any:
    """A name from the first of the modules that it has lived in."""
    for module in modules:
        try:
            return getattr(importlib.import_module(module), name)
        except (ModuleNotFoundError, AttributeError):
            continue
    raise ImportError(f"the stand-in found no {name}")


_SAMPLER = "vllm.model_executor.layers.sampler"
_apply_processors = _find("_apply_logits_processors", "vllm.model_executor.layers.logits_processor", _SAMPLER)
_SamplerOutput = _find("SamplerOutput", _SAMPLER, "vllm.sequence")
_GroupOutput = getattr(sequence, "CompletionSequenceGroupOutput", sequence.SequenceGroupOutput)
_Logprob = getattr(sequence, "Logprob", float)


def _metadata(groups: list[Any]) -> tuple[Any, int, dict[int, int]]:
    """The sampler's metadata, the number of rows of logits, and each sampled sequence's row."""
    if not hasattr(SamplingMetadata, "prepare"):
        data = {seq_id: item for group in groups for seq_id, item in group.seq_data.items()}
        pairs = [(list(group.seq_data), group.sampling_params) for group in groups]
        return SimpleNamespace(seq_groups=pairs, seq_data=data), len(data), {seq: row for row, seq in enumerate(data)}
    lengths = [group.token_chunk_size for group in groups]
    metadata = SamplingMetadata.prepare(groups, lengths, lengths, "cpu", False)
    rows = {seq: row for group in metadata.seq_groups for seq, row in zip(group.seq_ids, group.sample_indices)}
    return metadata, len(metadata.selected_token_indices), rows


class Worker(StandIn):
    """Stands in for ``vllm.worker.worker.Worker``."""

    def __init__(self, model_config: Any = None, *_: object, vllm_config: Any = None, **__: object) -> None:
        super().__init__(model_config or vllm_config.model_config)
        self._pickers: dict[int, TokenPicker] = {}

    def determine_num_available_blocks(self, **_: object) -> tuple[int, int]:
        """The sizes of the GPU and CPU caches."""
        return self.blocks, 0

    profile_num_available_blocks = determine_num_available_blocks

    def execute_model(self, execute_model_req: Any = None, seq_group_metadata_list: Any = None, **_: object) -> Any:
        """Choose one token for each running sequence."""
        groups = execute_model_req.seq_group_metadata_list if execute_model_req else seq_group_metadata_list
        with self.own_code():
            outputs = self._step(groups, getattr(execute_model_req, "async_callback", None)) if groups else []
            if not isinstance(_SamplerOutput, type):  # at first this was only a name for a list
                return outputs
            if execute_model_req is None:
                return _SamplerOutput(outputs=outputs)
            return [_SamplerOutput(outputs=outputs)] if groups else []

    def _step(self, groups: list[Any], callback: Any) -> list[Any]:
        metadata, count, rows = _metadata(groups)
        sampled = [(group, seq, data) for group in groups for seq, data in group.seq_data.items() if seq in rows]
        self._pickers = {seq: self._pickers.get(seq) or self._picker(group, data) for group, seq, data in sampled}
        written = {seq: list(data.output_token_ids) for _, seq, data in sampled}
        by_row = {row: (self._pickers[seq], written[seq]) for seq, row in rows.items()}
        logits = self.blank_logits([by_row.get(row) for row in range(count)])
        with under_test():
            logits = _apply_processors(logits, metadata)
            if callback:  # the real runner finishes the previous step's outputs at this point
                callback()
        outputs = []
        for group in groups:
            params, samples = group.sampling_params, []
            copies = (getattr(params, "best_of", None) or params.n) if group.is_prompt else 1
            for seq in filter(rows.__contains__, group.seq_data):
                token = self._pickers[seq].choose(written[seq], logits[rows[seq]].numpy())
                samples += [sequence.SequenceOutput(seq, token, {token: _Logprob(0.0)}) for _ in range(copies)]
                if len(group.seq_data) == 1 and self._pickers[seq].has_strayed_too_long():
                    # The engine shares this object. Older ones stop only when the length equals the limit.
                    params.max_tokens = min(params.max_tokens, len(written[seq]) + 1)
            outputs.append(_GroupOutput(samples, None))
        return outputs

    def _picker(self, group: Any, data: Any) -> TokenPicker:
        picker = self.new_picker(data.prompt_token_ids, "V0")
        for processor in group.sampling_params.logits_processors or ():
            if backend := backend_of(processor):
                picker.note("answered_by", backend)
                picker.note("mask_by", "vllm._apply_logits_processors")
        return picker
