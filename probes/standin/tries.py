"""Pickling lm-format-enforcer's token trie once per process.

V0's API server sends the engine that whole trie with every request, which takes seconds. The trie is the same each
time, so the same bytes are sent again, and are unpickled only the first time.
"""

from __future__ import annotations

import functools
import importlib
import pickle
from typing import Any


@functools.cache
def _restore(kind: type, state: bytes) -> Any:
    trie: Any = object.__new__(kind)
    vars(trie).update(pickle.loads(state), _pickled=state)
    return trie


def _reduce(trie: Any) -> tuple[Any, ...]:
    if "_pickled" not in vars(trie):
        trie._pickled = pickle.dumps(vars(trie))
    return _restore, (type(trie), trie._pickled)


def pickle_once() -> None:
    """Switch this on."""
    importlib.import_module("lmformatenforcer.tokenizerprefixtree").TokenizerPrefixTree.__reduce__ = _reduce
