"""A server's vocabulary, in which each kind of constraint has the special tokens that it needs."""

from __future__ import annotations

import re
import threading
from typing import Any

from ...constraint import CALL_KINDS, TAG_KINDS
from ...tags.reader import MARKER
from ...token_bytes import special_names
from ...vocabulary import Vocabulary

_WHOLE = re.compile(rf"(?!</arg_key)(?:{MARKER.pattern})")
"""Every marker but the one that ends a key, since the engine finds a key's end by one character."""
_vocabularies: dict[tuple[object, object], Vocabulary] = {}
_lock = threading.Lock()


def _with_whole_markers(tokenizer: Any, plain: Vocabulary) -> Vocabulary:
    """Make special the added tokens that are markers. A parser that reads ids would miss one that is spelt out."""
    added = special_names(tokenizer, [None] * len(plain))
    markers = {token: name for token, name in added.items() if plain.tokens[token] and _WHOLE.fullmatch(name)}
    tokens = [None if token in markers else text for token, text in enumerate(plain.tokens)]
    return Vocabulary(tokens, plain.stop_tokens, {**plain.special_tokens, **markers}) if markers else plain


def _all_as_text(tokenizer: Any, plain: Vocabulary) -> Vocabulary:
    """Give each special token its name for a text, which is what the reader of calls is shown of it."""
    named = plain.special_tokens
    return Vocabulary(
        [named[it].encode() if it in named else text for it, text in enumerate(plain.tokens)], plain.stop_tokens
    )


def vocabulary_of(tokenizer: Any, kind: str = "") -> Vocabulary:
    """Return a tokenizer's vocabulary for a kind of constraint. Each is made once."""
    name = getattr(tokenizer, "name_or_path", None) or id(tokenizer)
    derive = _with_whole_markers if kind in TAG_KINDS else _all_as_text if kind in CALL_KINDS else None
    with _lock:
        if (name, None) not in _vocabularies:
            _vocabularies[name, None] = Vocabulary.from_tokenizer(tokenizer)
        if derive and (name, derive) not in _vocabularies:
            _vocabularies[name, derive] = derive(tokenizer, _vocabularies[name, None])
        return _vocabularies[name, derive]
