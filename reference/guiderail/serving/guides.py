"""What a serving process keeps between requests: vocabularies, compiled guides and verdicts."""

from __future__ import annotations

import hashlib
import importlib
import sys
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ..constraint import TAG_KINDS, Constraint
from ..engine.tokens import SLICE_WORDS
from ..guide import Guide
from ..limits import ConstraintError
from ..preparing import prepare
from ..vocabulary import Vocabulary
from . import release

MAX_GUIDES = 256
MAX_GUIDE_BYTES = 128_000_000
MAX_VERDICTS = 4096


@dataclass(frozen=True)
class TokenizerName:
    """Where any process can load a tokenizer, so that a pickle need not hold its vocabulary."""

    name: str
    revision: str | None = None
    mode: str = "auto"
    trust_remote_code: bool = False
    digest: str = field(default="", repr=False)
    """If set, what the vocabulary must hash to."""

    @classmethod
    def of(cls, tokenizer: Any, **options: Any) -> TokenizerName:
        """Name a tokenizer that this process has already loaded."""
        vocabulary = Vocabulary.from_tokenizer(tokenizer)
        name = cls(str(tokenizer.name_or_path), digest=_digest(vocabulary), **options)
        _vocabularies.setdefault(name, vocabulary)
        return name

    def vocabulary(self) -> Vocabulary:
        """Return the vocabulary, loading it once in each process."""
        if self not in _vocabularies:
            loaded = Vocabulary.from_tokenizer(self._load())
            if self.digest and self.digest != _digest(loaded):
                raise ValueError(f"the tokenizer at {self.name!r} is not the one that this constraint was made for")
            _vocabularies[self] = loaded
        return _vocabularies[self]

    def _load(self) -> Any:
        options = {"revision": self.revision, "trust_remote_code": self.trust_remote_code}
        if "vllm" in sys.modules:
            return release.tokenizer_module().get_tokenizer(self.name, tokenizer_mode=self.mode, **options)
        return importlib.import_module("transformers").AutoTokenizer.from_pretrained(self.name, **options)


_vocabularies: dict[TokenizerName, Vocabulary] = {}


def _digest(vocabulary: Vocabulary) -> str:
    return hashlib.sha256(repr((vocabulary.tokens, vocabulary.stop_tokens)).encode()).hexdigest()[:16]


_lock = threading.Lock()
_guides: OrderedDict[tuple[Constraint, Vocabulary], Guide] = OrderedDict()
_refusals: OrderedDict[bytes, str] = OrderedDict()
"""Why each constraint was refused, or nothing for one that was accepted."""
compilers = ThreadPoolExecutor(4, thread_name_prefix="guiderail")
"""Where a server checks constraints, so that its event loop goes on."""


def _held() -> int:
    """Return the bytes that the kept guides hold, with the full sets of slices that only they keep alive."""
    old_sets = len({guide.slice_set for guide in _guides.values()}) - 1
    return sum(guide.nbytes for guide in _guides.values()) + old_sets * 4 * SLICE_WORDS


def guide_for(constraint: Constraint, vocabulary: Vocabulary) -> Guide:
    """Return the guide of a constraint that `check` has accepted, here or in another process."""
    key = (constraint, vocabulary)
    guide = _guides.get(key) or Guide(constraint, vocabulary, limited=False)
    with _lock:
        _guides[key] = guide
        _guides.move_to_end(key)
        while len(_guides) > MAX_GUIDES or (len(_guides) > 1 and _held() > MAX_GUIDE_BYTES):
            _guides.popitem(last=False)
    return guide


@cache
def _bytes_only() -> Vocabulary:
    return Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])


def _fingerprint(constraint: Constraint) -> bytes:
    return hashlib.sha256(f"{constraint.kind}:{constraint.source}".encode(errors="surrogatepass")).digest()


def is_known(constraint: Constraint) -> bool:
    """Tell whether `check` has judged this constraint lately, and so would answer at once."""
    return _fingerprint(constraint) in _refusals


def _refusal(constraint: Constraint, vocabulary: Vocabulary | None) -> str:
    try:
        if vocabulary and constraint.kind in TAG_KINDS:
            constraint.program(vocabulary=vocabulary)
        else:
            Guide(constraint, _bytes_only())
    except ConstraintError as error:
        return str(error)
    return ""


def needs_vocabulary(constraint: Constraint) -> bool:
    """Tell whether a constraint may name a token."""
    return constraint.kind in TAG_KINDS and "token" in constraint.source


def check(constraint: Constraint, vocabulary: Vocabulary | None = None) -> None:
    """Raise ConstraintError if the constraint can't be enforced. Only a tag that names a token needs the vocabulary."""
    if (refusal := _refusals.get(key := _fingerprint(constraint))) is None:
        refusal = _refusal(constraint, vocabulary)
        if not refusal or vocabulary or not needs_vocabulary(constraint):
            with _lock:
                _refusals[key] = refusal
                if len(_refusals) > MAX_VERDICTS:
                    _refusals.popitem(last=False)
    if refusal:
        raise ConstraintError(refusal)


def may_begin_with(constraint: Constraint, text: str) -> bool:
    """Tell whether a constraint that `check` has accepted allows an output that begins with a text."""
    return all(map(guide_for(constraint, _bytes_only()).matcher().advance, text.encode()))


def warm_up(vocabulary: Vocabulary | None = None) -> None:
    """Pay at start-up for the kernels, the tries and the tables that every request would wait for."""
    prepare(vocabulary or _bytes_only())
