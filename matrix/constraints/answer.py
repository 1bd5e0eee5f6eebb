"""What a client receives, from any route, streamed or not."""

from dataclasses import dataclass, field, replace

from ..outcomes import Outcome
from ..util.json_data import loads
from .values import differences
from .verdict import Verdict, quote

_ENDINGS = ("stop", "tool_calls", "eos", "eos_token", "stop_sequence", "completed", "end_turn", "tool_use")


@dataclass(frozen=True)
class ToolCall:
    """One call, with its arguments as JSON text, or with the plain input of a ``custom`` tool."""

    name: str
    arguments: str
    namespace: str = ""
    custom: bool = False
    id: str | None = field(default=None, compare=False)
    """What its result must refer to. Empty if the reply gave none, and None if it was not read from a reply."""

    @property
    def label(self) -> str:
        """What was called, for a person."""
        return f"{self.namespace}.{self.name}" if self.namespace else self.name

    def means(self, other: "ToolCall") -> bool:
        """Whether two calls differ at most in how their JSON is spelt."""
        if self.custom or replace(self, arguments=other.arguments) != other:
            return self == other
        return not any(differences(loads(self.arguments), loads(other.arguments)))


@dataclass(frozen=True)
class Answer:
    """One choice of a reply. ``status`` is 0 when nothing came back."""

    status: int = 200
    content: str | None = None
    finish: str | None = None
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: str | None = None
    """The stop string that ended it. Empty if the server says that none did, and None if it does not say."""
    failure: Verdict | None = None
    """Set unless the model wrote something, or ran out of tokens trying, and the official client could read it."""
    refusal: str = ""
    """What the model said in place of an answer, where the API keeps that apart."""

    @classmethod
    def failed(cls, status: int, outcome: Outcome, detail: str) -> "Answer":
        """A reply with no output."""
        return cls(status, failure=Verdict(outcome, detail))

    @property
    def text(self) -> str:
        """The content, if there is any."""
        return self.content or ""

    @property
    def output(self) -> str:
        """What a constraint applies to: the first call's arguments, or else the content."""
        return self.calls[0].arguments if self.calls else self.text

    @property
    def shown(self) -> str:
        """What the client got, for a person."""
        calls = ", ".join(f"{call.label}({call.arguments})" for call in self.calls)
        text = f"the text {quote(self.text)}" if self.text else "no text"
        return calls or f"no call, {text}, finish reason {self.finish}"

    @property
    def finished(self) -> bool:
        """Whether the model ended the text by itself."""
        return self.finish in _ENDINGS

    @property
    def after_thinking(self) -> str:
        """The text after any block of thinking that the server left in it."""
        _, closed, rest = self.text.rpartition("</think>")
        return rest if closed or not rest.lstrip().startswith("<think>") else ""

    @property
    def stalled(self) -> bool:
        """Whether the tokens ran out on white space, which a model repeats when the mask forbids what it wanted."""
        return self.finish == "length" and bool(self.text.strip()) and self.text[-8:].isspace()

    @property
    def still_thinking(self) -> bool:
        """Whether the tokens ran out before the answer was through, having gone on reasoning."""
        hidden = bool(self.reasoning) or self.after_thinking != self.text or not self.output
        return self.finish == "length" and hidden
