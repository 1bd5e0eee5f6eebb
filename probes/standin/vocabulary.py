"""The bytes that each token writes, and how the model's own tokenizer splits a text."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")

Encode = Callable[[str], Sequence[int]]


class Vocabulary:
    """Token texts both ways. Special tokens have a name and no text, and several tokens may share a text."""

    def __init__(
        self,
        texts: dict[int, bytes],
        stop: int,
        added: Iterable[int] = (),
        special: dict[int, bytes] | None = None,
        encode: Encode | None = None,
    ) -> None:
        self.texts, self.stop, self._encode = texts, stop, encode
        self.spare_stop = min((token for token in special or () if token != stop), default=None)
        self.names = {**(special or {}), **texts}
        """The text or the name of every token."""
        self._added = {self.names[token]: token for token in (*added, *(special or ())) if token in self.names}
        self.tokens: dict[bytes, list[int]] = {}
        for token in sorted(texts, reverse=True):  # byte-fallback tokens come first in a vocabulary, so last here
            self.tokens.setdefault(texts[token], []).append(token)
        self.longest = max(map(len, self.tokens))
        self.stray = self.tokens[max(self.tokens, key=len)][0]
        """A token that no probe's text has."""
        self.size = 1 + max(stop, *self.names)
        self.stops: list[int] = []
        """The tokens that end an output, the tokenizer's own first."""
        self.stop_at([stop])

    def stop_at(self, tokens: Iterable[int]) -> None:
        """Take in more of the model's stop tokens. No text is ever written with one."""
        self.stops = list(dict.fromkeys([*self.stops, *(token for token in tokens if token < self.size)]))
        for token in self.stops:
            self._added.pop(self.names.get(token, b""), None)
            if (text := self.texts.pop(token, None)) is not None:
                self.tokens[text].remove(token)
        longest_first = sorted(self._added, key=len, reverse=True)
        self._markers = re.compile(b"(%s)" % b"|".join([*map(re.escape, longest_first), b"(?!)"]))

    @cached_property
    def legible(self) -> Sequence[int]:
        """The tokens that write whole characters, and more than white space."""
        shown = ((token, text.decode(errors="replace")) for token, text in self.texts.items())
        return array("q", (token for token, text in shown if text.strip() and "\ufffd" not in text))

    @cached_property
    def spacing(self) -> Sequence[int]:
        """The tokens that begin with white space."""
        return array("q", (token for token, text in self.texts.items() if text[:1].isspace()))

    def is_marker(self, token: int) -> bool:
        """Whether it is an added or special token, which a tokenizer never splits."""
        return self._added.get(self.names.get(token, b"")) == token

    def decode(self, tokens: Iterable[int]) -> bytes:
        """What the tokens write."""
        return b"".join([self.texts.get(token, b"") for token in tokens])

    def spell(self, tokens: Iterable[int]) -> bytes:
        """What the tokens write, with the names of special ones."""
        return b"".join([self.names.get(token, b"") for token in tokens])

    def ending(self, text: bytes) -> tuple[bytes, int]:
        """A text less the stop token that it ends in, and that token, or else the tokenizer's own."""
        named = [token for token in self.stops if self.names.get(token) and text.endswith(self.names[token])]
        token = max(named, key=lambda token: len(self.names[token]), default=None)
        return (text, self.stop) if token is None else (text.removesuffix(self.names[token]), token)

    def split(self, text: bytes, start: int = 0) -> dict[int, int]:
        """The tokenizer's own tokens for a text, by their offsets from ``start``.

        It leaves out any stretch between two markers that the tokenizer would not write back exactly.
        """
        found = {}
        for part in filter(None, self._markers.split(text)):
            offset = start
            for token in [self._added[part]] if part in self._added else self._plain(part):
                found[offset] = token
                offset += len(self.names[token])
            start += len(part)
        return found

    def _plain(self, part: bytes) -> Sequence[int]:
        """SentencePiece puts a space before what it is given, and a model in the middle of its turn does not."""
        text = part.decode(errors="replace")
        for given in dict.fromkeys((text, text.removeprefix(" "), "\n" + text)) if self._encode else ():
            tokens = self._encode(given) if self._encode else ()
            for kept in (tokens, tokens[1:], tokens[2:]):
                if self.decode(kept) == part and all(token in self.texts for token in kept):
                    return kept
        return ()

    def as_a_model_would(self, rest: bytes, *, shortest: bool = False) -> list[int]:
        """The tokens that write a start of ``rest``, best first. A tokenizer never splits an added token."""
        marker = self._markers.search(rest)
        if marker and not marker.start():
            return [self._added[marker[0]], *reversed(self.continuations(marker[0]))]
        options = self.continuations(rest[: marker.start() if marker else None])
        return options if shortest else options[::-1]

    def continuations(self, rest: bytes) -> list[int]:
        """The tokens that write a start of ``rest``, shortest first."""
        lengths = range(1, min(len(rest), self.longest) + 1)
        return [token for length in lengths for token in reversed(self.tokens.get(rest[:length], ()))]


def _byte_level_alphabet() -> dict[str, int]:
    """Byte-level BPE shows printable bytes as themselves and the others as the characters from U+0100 on."""
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == 32]
    return {chr(256 + hidden.index(byte)) if byte in hidden else chr(byte): byte for byte in range(256)}


def from_pieces(
    pieces: dict[str, int], literal: Iterable[int], special: Iterable[int], stop: int, encode: Encode | None = None
) -> Vocabulary:
    """Read byte-level BPE or SentencePiece. ``literal`` tokens were added to the vocabulary, and are plain text."""
    alphabet, literal, special = _byte_level_alphabet(), set(literal), set(special)
    letters, to_bytes = set(alphabet), {ord(char): byte for char, byte in alphabet.items()}
    firsts = [piece[:1] for piece in pieces]
    byte_level = firsts.count("Ġ") > firsts.count("▁")
    texts = {}
    for piece, token in pieces.items():
        if token in special or not piece:
            continue
        if byte_level and token not in literal and letters.issuperset(piece):
            texts[token] = piece.translate(to_bytes).encode("latin-1")
        elif not byte_level and (match := _BYTE_TOKEN.fullmatch(piece)):
            texts[token] = bytes.fromhex(match[1])
        else:
            texts[token] = (piece if byte_level else piece.replace("▁", " ")).encode()
    names = {token: piece.encode() for piece, token in pieces.items() if token in special and piece}
    return Vocabulary(texts, stop, literal, names, encode)
