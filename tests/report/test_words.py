"""Readers' words for the names of probes and cases."""

from guidecheck.checks import reasoning, tools
from guidecheck.constraints import corpus
from guidecheck.report.tables import words


def test_every_tool_and_reasoning_case_has_words_of_its_own():
    assert set(words.CASES["tools"]) == set(tools.CASES)
    assert set(words.CASES["reasoning"]) == {*reasoning.CASES, *tools.AFTER_REASONING}


def test_no_two_cases_read_alike_since_rows_are_told_apart_by_their_titles():
    titles = [words.case("conformance", name) for name in corpus.features()]
    assert "JSON unique items without type" in titles
    for named in (titles, *(list(it.values()) for it in (*words.CASES.values(), *words.VARIANTS.values()))):
        assert len(set(named)) == len(named)


def test_a_name_from_a_newer_guidecheck_stays_as_it_is():
    assert (words.check("new-probe", "new-way"), words.case("tools", "new-case")) == ("new-probe: new-way", "new-case")
