"""Lark and GBNF grammars."""

from random import Random

import pytest
from lark.exceptions import UnexpectedInput
from lark.load_grammar import load_grammar

import guiderail
from benchmarks import fuzz, generators, oracles
from guiderail.syntax import lark_syntax

from .helpers import BYTES, accepts


@pytest.mark.parametrize("batch", range(3))
def test_random_grammars_agree_with_the_judge(batch):
    verdicts = []
    for random in map(Random, range(25 * batch, 25 * (batch + 1))):
        lark, gbnf = generators.grammar(random)
        verdicts += oracles.check_grammar(lark, gbnf, random) + oracles.check_grammar(gbnf, gbnf, random)
    assert min(verdicts.count(True), verdicts.count(False)) > 100


def test_a_random_lazy_terminal_ends_where_re_match_does():
    verdicts = []
    for random in map(Random, range(150)):
        try:
            verdicts += oracles.check_regex(generators.lazy_regex(random), random, lazy_terminal=True)
        except guiderail.ConstraintError as error:
            assert "can be empty" in str(error)
    assert min(verdicts.count(True), verdicts.count(False)) > 100


@pytest.mark.parametrize(
    ("source", "valid", "invalid"),
    [
        ("start: INT INT\n%import common.INT", ["12", "123"], ["1"]),
        ("start: /a|ab/", ["a", "ab"], ["b"]),
        ('start: T\nT: /a|b/ "c"', ["ac", "bc"], ["a"]),
        ("start: ESCAPED_STRING\n%import common.ESCAPED_STRING", ['""', r'"a\"b"', r'"\\"'], ['"a"b"', r'"\"', '"\n"']),
        ("start: C_COMMENT\n%import common.C_COMMENT", ["/**/", "/* a*\n**/"], ["/* */ */", "/*/"]),
        ('start: /".*?"/', ['"a"', '""'], ['"a" ) ( "b"']),
        ('start: T+\nT: "<" BODY ">"\nBODY: /.+?/', ["<a><b>", "<>>"], ["<a>b>"]),
        ('start: T\nT: /a.*?b/ | "abbb"', ["ab", "acb"], ["abbb"]),
        ("start: /<<(?s:.)*?>>(?!>)/i", ["<<a\n>>", "<<a>>>"], ["<<a>>b>>"]),
        ('start: "a" "b"\n%import common.WS\n%ignore WS', ["ab", " a \n b "], ["a", " "]),
        ('start: WORD\n%import common.WORD\n%ignore " "', [" ab "], ["a b"]),
        ('start: list{"a", ","} -> x // note\nlist{item, by}: item (by item)*', ["a", "a,a"], ["a,", "aa"]),
        ('start: use{twice}\nuse{f}: f{"a"}\ntwice{x}: x x', ["aa"], ["a"]),
        ('start: nest{"a"}\nnest{x}: x | "(" nest{x} ")"', ["((a))"], ["(a"]),
        ('?start: "a".."c"~2..3 ["!"]', ["ab", "cca!"], ["a", "ad", "aaaa"]),
        ('start: "select"i /a.b/is', ["SeLectA\nb"], ["select"]),
        ('start: X\nX.2: "a"\n%extend X: "b"', ["a", "b"], ["ab"]),
        ('start: INT\n%import common (INT, DIGIT)\n%extend DIGIT: "x"', ["1x"], ["y"]),
        ('start: INT DIGIT\r\n%import common (INT, DIGIT)\r\n%override DIGIT: "x"', ["12x"], ["12", "xx"]),
        ("start: N\n%import common.SIGNED_NUMBER -> N", ["-1.5e3"], ["--1"]),
        ("start: /(?!if$)[a-z]+/", ["iff", "i"], ["if"]),
        ('start: "\\"\\\\\\n"', ['"\\\n'], ['"']),
        (
            '# first\nroot ::= [^a\\]] "\\x41\\u00e9" rest-2{2,}\nrest-2 ::=\n  "x" |\n  .',
            ["bAéx\n"],
            ["]Aéxx", "bAéx"],
        ),
        ('root ::= [a-] "#" # real\n', ["a#", "-#"], ["b#"]),
    ],
)
def test_features(source, valid, invalid):
    guide = guiderail.grammar(source, BYTES)
    assert [text for text in valid + invalid if accepts(guide, text)] == valid


@pytest.mark.parametrize("source", ['start: "a" | "a" start', 'start: "a" | start "a"', "start: W+\nW: /a+/"])
def test_recursion_that_is_only_a_loop_builds_no_stack(source):
    guide = guiderail.grammar(source, BYTES)
    before = guide.nbytes
    assert accepts(guide, "a" * 20_000)
    assert guide.nbytes == before


def test_a_damaged_grammar_is_parsed_exactly_when_larks_own_loader_parses_it():
    source = (
        '?start: (a | t{"x", B})+ [C] -> x // note\n  | "y"i~2..3\n!a.2: "a".."c" /[\\/]+/s \\\n B?\n'
        't{p, q}: p q*\nB.-1: "b" INT\n# note\n%import common (INT, WS)\n%import common.WORD -> C\n%ignore WS\n'
        '%extend a: "z"\n%override B: "\\""\n%declare D\n'
    )
    verdicts = []
    for random in map(Random, range(400)):
        place = random.randrange(len(source))
        damaged = source[:place] + random.choice(["", *'\n |:.,()[]{}?*~"/']) + source[place + random.randint(0, 1) :]
        try:
            load_grammar(damaged, "<grammar>", [], False)
        except Exception as error:
            if isinstance(error, UnexpectedInput) or " at line " in str(error):
                with pytest.raises(guiderail.ConstraintError):
                    lark_syntax.parse(damaged)
                verdicts.append(False)
        else:
            assert "start" in lark_syntax.parse(damaged)[0] or "?start:" not in damaged
            verdicts.append(True)
    assert min(verdicts.count(True), verdicts.count(False)) > 50


def test_a_grammar_cannot_import_a_file(tmp_path, monkeypatch):
    (tmp_path / "secret.lark").write_text('X: "x"\n')
    (tmp_path / "common.lark").write_text('X: "x"\n')
    monkeypatch.chdir(tmp_path)
    for name in ("secret.X", ".secret.X", ".common.X", "python.NAME"):
        with pytest.raises(guiderail.ConstraintError, match="may import only common and unicode"):
            guiderail.grammar(f"start: X\n%import {name}", BYTES)


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("start: missing", "'missing' used but not defined"),
        ('other: "a"', "no rule named `start`"),
        ("start: X\n%declare X", "%declare"),
        ("start: /(a*)*?b/", "lazy repeat, and it also repeats something that can be empty"),
        ("start: start", "no output"),
        ('start: "a"\n\n// note\nb: ("b"\n', "line 4: expected `\\)`"),
        ('start: "a"\nstart: "b"', "'start' is defined more than once"),
        ('start: A\nA: "a" B\nB: A', "terminal A refers to itself"),
        ('start: A\nA: b\nb: "b"', "line 2: a terminal cannot hold the rule 'b'"),
        ('start: ""', "is empty"),
        ('start: "' + "\\" * 301, "not closed"),
        ("start: /(a)\\1/", "backreference"),
        ('start: t{"a"}\nt{x}: x | t{u{x}}\nu{x}: x x', "nested too deeply"),
        ('start: "b".."a"', "not a range"),
        ('start: T40\nT0: "a"\n' + "".join(f"T{n + 1}: T{n} T{n}\n" for n in range(40)), "too (large|complex)"),
        ("root ::= other", "'other' is not defined"),
        ('root ::= "a"\nroot ::= "b"', "line 2: rule 'root' is defined twice"),
        ('root ::= "a" (="b")', "lookahead"),
        ("root ::= <think>", "token reference"),
        ('root ::= "a"{3,2}', "backwards"),
        ("root ::= " + "(" * 200, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(source, named):
    with pytest.raises(guiderail.ConstraintError, match=named):
        guiderail.grammar(source, BYTES)


@pytest.mark.parametrize("kind", fuzz.SOURCES)
def test_damaged_input_is_accepted_or_refused_and_nothing_else(kind):
    assert {fuzz.try_one(kind, seed) for seed in range(60)} == {"accepted", "refused"}
