"""The one model of a constraint, a request, an answer and a verdict, and the one function that rules on them."""

from .answer import Answer, ToolCall
from .case import Case
from .causes import Cause, Part, cause_named
from .constraint import Constraint, Kind, ToolChoice, grammar_kind
from .replies import answers_in, read_answers
from .request import Request, Route
from .ruling import Doubt, on_blocked, on_turn, rule, understood
from .turns import Turn
from .verdict import Fault, Verdict, by_cause, quote

__all__ = [
    "Answer", "Case", "Cause", "Constraint", "Doubt", "Fault", "Kind", "Part", "Request", "Route", "ToolCall",
    "ToolChoice", "Turn", "Verdict", "answers_in", "by_cause", "cause_named", "grammar_kind", "on_blocked", "on_turn",
    "quote", "read_answers", "rule", "understood",
]  # fmt: skip
