"""Small vocabularies, and ways to put texts through a guide."""

import itertools

import guiderail
from benchmarks.coverage import BYTES
from benchmarks.oracles import allowed

# Tokens that cross terminals, split characters, repeat other tokens, outrun a slice's short masks, and hold whole keys.
PIECES = [
    *(
        b"a",
        b"ab",
        b"ba",
        b"abc",
        b"aaaa",
        b"bc",
        b"cab",
        b"hello",
        b" world",
        b"a" * 16,
        b"a" * 17,
        b"b" * 20,
        b"ab" * 20,
    ),
    *(
        b"a\xc3",
        b"\xa9b",
        "é".encode(),
        "éé".encode(),
        b"\xe2\x82",
        "😀".encode(),
        b"a\n",
        b"\n  ",
        b"12",
        b"0.",
        b"-1",
    ),
    *(b'{"', b'":', b'": ', b'","', b'", "', b'"}', b'a"', b'ab":', b'""', b'"a"', b'":1,"', b'":1,"a":', b'"]', b"},"),
    *(b',"a', b'\\"', b"\\u00", b'a\\"', b"true", b"null", b"[]", b"{}", b"],[", b'a":0,"a"'),
]
SPECIAL = 256 + len(PIECES)
STOP, OTHER_STOP = SPECIAL + 1, SPECIAL + 2
SMALL = guiderail.Vocabulary([*BYTES.tokens[:256], *PIECES, None, None, None], [STOP, OTHER_STOP])


def after(guide, text):
    """The matcher after a text, byte by byte, or None if the guide refuses it."""
    matcher = guide.matcher()
    return matcher if all(map(matcher.advance, text.encode() if isinstance(text, str) else text)) else None


def accepts(guide, text):
    matcher = after(guide, text)
    return matcher is not None and matcher.is_accepting


def assert_masks_list(guide, language):
    """Compare the mask at every prefix of a finite language with the one that the list of its texts gives."""
    whole = {text.encode() for text in language}
    prefixes = {text[:end] for text in whole for end in range(len(text) + 1)}
    assert whole
    for prefix in prefixes:
        expected = [index for index, token in enumerate(SMALL.tokens) if token and prefix + token in prefixes]
        assert allowed(after(guide, prefix)) == expected + [STOP, OTHER_STOP] * (prefix in whole), prefix


def strings(alphabet, longest):
    return ["".join(chars) for size in range(longest + 1) for chars in itertools.product(alphabet, repeat=size)]


def wander(guide, random, steps=150, favourites=b'"]},abc', visit=None):
    """Sample allowed tokens, leaning towards closing. Returns the text, or None if it did not finish."""
    vocabulary, matcher, text = guide.vocabulary, guide.matcher(), b""
    for _ in range(steps):
        options = allowed(matcher)
        assert options, f"dead end after {text!r}"
        if visit:
            visit(matcher, options, text)
        liked = [token for token in options if token >= 256 or token in favourites]
        token = random.choice(liked if liked and random.random() < 0.8 else options)
        assert matcher.advance(token)
        if token in vocabulary.stop_tokens:
            return text.decode()
        text += vocabulary.tokens[token]
    return None


def compiled(make, constraint, vocabulary=BYTES):
    """The guide, or None if the constraint matches nothing."""
    try:
        return make(constraint, vocabulary)
    except guiderail.ConstraintError as error:
        if "no output can satisfy" not in str(error):
            raise
        return None
