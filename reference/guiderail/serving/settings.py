"""What `guiderail serve` or `GuidedLLM` has set up, as each of vLLM's processes learns it."""

from __future__ import annotations

import json
import logging
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from ..limits import ConstraintError
from ..schema.style import ExtraKeys, KeyOrder, Style
from . import release

_VARIABLE = "_GUIDERAIL_SERVE"

logger = logging.getLogger("vllm.guiderail")
"""Under vLLM's own logger, since one of its requirements sets the root logger to hide warnings."""


def warn_of_leaving(cause: object) -> None:
    """Log that a request goes to vLLM."""
    logger.warning("guiderail does not enforce this request, and leaves it to vLLM's own backend: %s", cause)


@dataclass(frozen=True)
class Settings:
    """One server's, or one offline engine's."""

    engine: str
    """BACKEND for a structured-output backend, or else the engine whose logits processors are used."""
    enforce_all: bool = True
    leaves_tools: bool = False
    """Tool calls stay with vLLM, since this release has no hook for them."""
    takes_min_tokens: bool = True
    """Our mask applies `min_tokens`, since this release's own would ban the stop token after a finished text."""
    reads_calls: bool = False
    """guiderail takes the tool parser's place wherever it can learn the model's syntax."""
    key_order: KeyOrder = "auto"
    extra_keys: ExtraKeys = "invited"
    tokenizer: dict[str, Any] = field(default_factory=dict)
    stops: list[int] = field(default_factory=list)

    @classmethod
    def current(cls) -> Settings:
        """Return those of this process."""
        if _VARIABLE not in os.environ:
            raise release.Unsupported("tell whether the engine will apply constraints: start it with `guiderail serve`")
        return cls(**json.loads(os.environ[_VARIABLE]))

    def publish(self) -> None:
        """Make these the settings of this process and its children."""
        os.environ[_VARIABLE] = json.dumps(asdict(self))

    def style(self, compact: bool) -> Style:
        """Return how JSON and tool arguments are written."""
        return Style(compact, self.key_order, self.extra_keys)

    def leave_to_vllm(self, cause: object) -> None:
        """Refuse a request that guiderail cannot enforce, or let vLLM serve it under `--no-enforce-all`."""
        if self.enforce_all:
            raise ConstraintError(str(cause))
        warn_of_leaving(cause)
