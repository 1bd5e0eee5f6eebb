"""Numbers for a fix that asks for less memory, each a step away from what the log shows failing."""

from collections.abc import Mapping

from ..logs.facts import Facts

_SHARE, _MOST_SHARE, _SEQUENCES, _LENGTH = 0.8, 0.95, 32, 4096


def _number(text: str | None, default: float) -> float:
    try:
        number = float(text or "")
    except ValueError:
        return default
    return number if 0 < number < 1e12 else default


def placeholders(facts: Facts, captured: Mapping[str, str]) -> dict[str, str]:
    """Values for a rule's ``{names}``. Its pattern may have captured ``free``, ``total`` and ``fits``."""
    share = _number(facts.get("gpu_memory_utilization"), 0.9)
    smaller = min(_SHARE, share - 0.1)
    if "free" in captured and "total" in captured:
        smaller = _number(captured["free"], 0) / _number(captured["total"], 1) - 0.015  # rounding must not raise it
    length = _number(facts.get("max_model_len"), 2 * _LENGTH)
    sequences = _number(facts.get("max_num_seqs"), 2 * _SEQUENCES)
    return {
        "smaller_share": f"{max(0.01, smaller):.2f}",
        "larger_share": f" --gpu-memory-utilization {_MOST_SHARE}" if share < _MOST_SHARE else "",
        "shorter": captured.get("fits") or str(max(1, min(_LENGTH, int(length) // 2))),
        "fewer_sequences": f" --max-num-seqs {min(_SEQUENCES, int(sequences) // 2)}" if sequences >= 2 else "",
    }
