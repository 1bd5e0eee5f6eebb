"""The kernel probe's reference and comparison, against kernels written here in NumPy."""

import numpy as np
import pytest

from probes import mask_kernel


def masked(vocabulary, rows, *, bit=lambda token: token % 32, end=None, source=lambda rows: rows):
    logits, bitmask, expected = mask_kernel.make_case(vocabulary, rows)
    tokens = np.arange(end or vocabulary)
    for row, mask in zip(rows, source(rows), strict=True):
        logits[row, tokens[(bitmask[mask, tokens // 32] >> bit(tokens)) & 1 == 0]] = -np.inf
    return mask_kernel.compare(logits, expected)


@pytest.mark.parametrize("rows", mask_kernel.ROWS)
@pytest.mark.parametrize("vocabulary", mask_kernel.VOCABULARIES)
def test_a_right_kernel_passes(vocabulary, rows):
    assert masked(vocabulary, rows) == ("pass", "")


@pytest.mark.parametrize(
    "fault", [{"bit": lambda token: 31 - token % 32}, {"end": 50_240}, {"source": sorted}], ids=["bits", "tail", "rows"]
)
def test_a_wrong_kernel_leaks(fault):
    assert masked(50_257, mask_kernel.ROWS[0], **fault)[0] == "leaks"


@pytest.mark.parametrize("value", [-np.inf, np.nan, 99])
def test_touching_an_unconstrained_row_is_too_strict(value):
    _, _, expected = mask_kernel.make_case(100, [1])
    found = expected.copy()
    found[0, 7] = value
    outcome, detail = mask_kernel.compare(found, expected)
    assert outcome == "too-strict" and "row 0, token 7" in detail


def test_only_the_kernels_that_a_release_calls_are_run(tmp_path):
    assert mask_kernel.kernels_of(tmp_path) == {}
    runner = tmp_path / "v1/worker/gpu_model_runner.py"
    runner.parent.mkdir(parents=True)
    runner.write_text("xgr_torch_compile.apply_token_bitmask_inplace_torch_compile(logits)")
    assert list(mask_kernel.kernels_of(tmp_path)) == ["xgrammar torch.compile"]
