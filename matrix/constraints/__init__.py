"""The one model of a constraint, a request, an answer and a verdict, and the one function that rules on them."""

from .answer import Answer, ToolCall, answers_in, read_answers
from .case import Case
from .constraint import Constraint, Kind, ToolChoice, grammar_kind
from .request import Request, Route
from .ruling import Doubt, rule, understood
from .verdict import Fault, Verdict, quote

__all__ = [
    "Answer", "Case", "Constraint", "Doubt", "Fault", "Kind", "Request", "Route", "ToolCall", "ToolChoice", "Verdict",
    "answers_in", "grammar_kind", "quote", "read_answers", "rule", "understood",
]  # fmt: skip
