"""One visit to a live server: what it is, how to ask it, and when to leave it alone."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from random import Random
from typing import Any

from packaging.version import InvalidVersion, Version

from ..constraints import canaries
from ..constraints.canaries import UNSTALL, Canary
from ..errors import HarnessError, UsageError, nearest
from . import safety
from .answers import Answer, dig, loads, read_answer
from .client import KEY_VARIABLES, Client, Connection, NoAnswer
from .features import request_features
from .fields import PATHS, asking, carrying
from .results import Result
from .rulings import Ruling, rule

BACKENDS = ("auto", "xgrammar", "guidance", "outlines", "lm-format-enforcer", "guiderail")
THINKING_TOKENS = 1024
MAX_SHOWN = 400
_FIRST_GUIDED_RELEASE = Version("0.3.3")
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}


class Session:
    """Every request to the server goes through here, and none does once ``stopped`` is set."""

    def __init__(self, connection: Connection, client: Client, random: Random) -> None:
        self.connection = connection
        self.client = client
        self.random = random
        self.model = connection.model or ""
        self.models: list[str] = []
        self.version: Version | None = None
        self.endpoint = "chat"
        self.notes: list[str] = []
        self.stopped: str | None = None
        self.limit: int | None = None
        """The most requests to send."""
        self.thinking_tokens = connection.max_tokens or 0
        self.reasons = False
        self._chat_limit = "max_tokens"
        self._settings: dict[str, Any] = {"temperature": 0}
        self._adapted = False
        self._timeouts = 0
        self._controls: dict[str, Answer] = {}
        self._tested: dict[tuple[str, str, str], Result] = {}

    @property
    def takes_temperature(self) -> bool:
        """Whether the server lets a request set its temperature."""
        return "temperature" in self._settings

    def show(self, text: str) -> str:
        """The server's text, without secrets and at a length to read."""
        text = self.client.redact(text)
        return text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]} [...]"

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        if self.show(text) not in self.notes:
            self.notes.append(self.show(text))

    def objection(self, *bodies: Mapping[str, Any]) -> safety.Objection | None:
        """Why these requests must not be sent to this server, if they must not."""
        if self.connection.destructive:
            return None
        used = {feature for body in bodies for feature in request_features(body)}
        return safety.objection(used, self.version, self.connection.backend)

    def result(self, ruling: Ruling, **labels: Any) -> Result:
        """A ruling made fit to print."""
        wrong = ruling.output is not None and ruling.outcome in ("leaks", "ignored")
        return Result(
            outcome=ruling.outcome,
            detail=" ".join(self.show(ruling.detail).split()),
            counterexample=self.show(ruling.output or "") if wrong else None,
            backend=self.connection.backend,
            **labels,
        )

    def post(self, path: str, body: Mapping[str, Any]) -> Answer:
        """Send one request as it stands, and stop if the answer shows a server in trouble."""
        if self.limit is not None and self.client.sent >= self.limit - 1:  # one is kept for `_after_silence`
            self._stop(f"the limit of {self.limit} requests was reached")
        if self.stopped:
            return Answer(0, problem=f"stopped, as {self.stopped}", outcome="not-run")
        try:
            answer = read_answer(*self.client.send(path, body))
        except NoAnswer as error:
            return self._after_silence(error)
        if answer.status >= 500:
            self._stop(f"the server answered HTTP {answer.status}; see that it is still up")
        elif answer.status in (401, 429):
            self._stop("the server rejected the credentials" if answer.status == 401 else "the rate limit did not lift")
        return answer

    def _stop(self, reason: str) -> None:
        self.stopped = self.stopped or self.show(reason)

    def _after_silence(self, error: NoAnswer) -> Answer:
        if error.kind == "unreachable":
            self._stop("the server stopped taking connections")
            return Answer(0, problem=str(error))
        self._timeouts += 1
        try:
            status, _ = self.client.send(PATHS[self.endpoint], self._body(self.endpoint, canaries.GREETING, 1))
        except NoAnswer as again:
            self._stop("the server stopped answering; see that it is still up")
            if (error.kind, again.kind) == ("dropped", "unreachable"):
                return Answer(0, problem=f"{error}, and the server takes no more connections", outcome="crash")
        else:
            if status != 200:
                self._stop(f"the server answered HTTP {status} to a plain request; see that it is still up")
            elif self._timeouts > 1:
                self._stop("two requests went unanswered, and the server may still be working on them")
        return Answer(0, problem=str(error))

    def _body(self, endpoint: str, prompt: str, tokens: int) -> dict[str, Any]:
        return {"model": self.model, **asking(endpoint, prompt), **self.token_limit(endpoint, tokens), **self._settings}

    def token_limit(self, endpoint: str, tokens: int) -> dict[str, int]:
        """The part of a request body that limits the answer's length."""
        name = {"chat": self._chat_limit, "completions": "max_tokens", "responses": "max_output_tokens"}[endpoint]
        return {name: tokens}

    def ask(self, endpoint: str, prompt: str, tokens: int, extra: Mapping[str, Any]) -> Answer:
        """Put a prompt. The first time that reasoning uses up the tokens, find a way to get past it."""

        def attempt() -> Answer:
            return self.post(PATHS[endpoint], {**self._body(endpoint, prompt, tokens + self.thinking_tokens), **extra})

        answer = attempt()
        self.reasons |= answer.reasoned or answer.reply != answer.text
        if not answer.still_thinking or self._adapted:
            return answer
        self._adapted = True
        if not self.thinking_tokens:
            self.thinking_tokens = THINKING_TOKENS
            longer = attempt()
            if not longer.problem and not longer.still_thinking:
                self.note(f"The model reasons first, so each request has {THINKING_TOKENS} more tokens.")
                return longer
            if self.stopped:
                return longer
            self.thinking_tokens = 0
        settings, self._settings = self._settings, {**self._settings, **_NO_THINKING}
        direct = attempt()
        if not direct.problem and not direct.still_thinking:
            self.note("The model reasoned past the token limit, so these verdicts are for thinking switched off.")
            return direct
        self._settings = settings
        self.note("The model reasoned past the token limit. Give it more room with --max-tokens.")
        return direct if self.stopped else answer

    def _control(self, endpoint: str, prompt: str, tokens: int, extra: Mapping[str, Any]) -> Answer:
        key = json.dumps([endpoint, prompt, extra, self._settings])
        if key not in self._controls:
            self._controls[key] = self.ask(endpoint, prompt, tokens, extra)
        return self._controls[key]

    def test(self, canary: Canary, field: str, endpoint: str) -> Result:
        """Send a canary in one field, and its control if that is needed."""
        carried = carrying(field, canary.constraint)
        control = {} if canary.control is None else carrying(field, canary.control)
        labels = labels_for(canary, field, endpoint)
        if objection := self.objection(carried, control):
            return self.result(Ruling("not-run", objection.harm), left_out=True, **labels)
        answer = self.ask(endpoint, canary.prompt, canary.max_tokens, carried)
        if answer.status == 200 and safety.may_fix_backend(self.version, self.connection.backend) and self.version:
            self.note(
                f"Under `auto`, vLLM {self.version} keeps the backend of its first guided request until it restarts. "
                "If that request was ours, the backend is now xgrammar."
            )
        if answer.stalled:
            pushed = self.ask(endpoint, canary.prompt, canary.max_tokens, {**carried, **UNSTALL})
            if pushed.outcome != "refused":
                answer, control = pushed, {**control, **UNSTALL}
        ruling = rule(canary, answer, lambda: self._control(endpoint, canary.prompt, canary.max_tokens, control))
        return self.result(ruling, request=carried, **labels)

    def test_field(self, kind: str, field: str, endpoint: str) -> Result:
        """Whether a field works at all. Asked once."""
        key = (kind, field, endpoint)
        if key not in self._tested:
            self._tested[key] = self.test(canaries.plain(kind, self.random), field, endpoint)
        return self._tested[key]

    def _get(self, path: str) -> Any:
        try:
            status, text = self.client.send(path)
        except NoAnswer as error:
            if error.kind != "unreachable":
                return None
            hint = "Name the authority that signed it with --ca-bundle." if "CERTIFICATE" in str(error) else None
            raise HarnessError(self.show(str(error)), hint) from None
        # Gateways guard or lack what is outside the API, and 501 is how some say that they have no GET.
        if (status >= 500 and status != 501) or (status in (401, 429) and path.startswith("/v1/")):
            raise self._unusable(f"GET {path}", read_answer(status, text))
        return loads(text) if status == 200 else None

    def _unusable(self, what: str, answer: Answer) -> HarnessError:
        hint = None
        if answer.status in (401, 403):
            wanted = f"Put the API key in {KEY_VARIABLES[0]}, or name its variable with --api-key-env."
            hint = "The credentials that were sent are not accepted." if self.client.has_credentials else wanted
        elif self.models and self.model not in self.models:
            hint = self.show(f"The server lists no such model. {nearest(self.model, self.models)}")
        return HarnessError(" ".join(self.show(f"{what} failed: {answer.problem}").split()), hint)

    def discover(self) -> None:
        """Find the model, the release, and an endpoint that answers a request with no constraint."""
        listed = dig(self._get("/v1/models"), "data")
        cards = [card for card in listed if isinstance(dig(card, "id"), str)] if isinstance(listed, list) else []
        self.models = [card["id"] for card in cards]
        if not self.model:
            if not cards:
                raise HarnessError(f"{self.client.address} lists no model", "Check --url, or name one with --model.")
            self.model = self.models[0]
            if len(cards) > 1:
                self.note(f"The server lists {len(cards)} models. This is the first; --model chooses another.")
        owner = next((card.get("owned_by") for card in cards if card["id"] == self.model), None)
        self.version = self.version or _release(dig(self._get("/version"), "version"), owner)
        if self.version is None and not self.connection.destructive:
            self.note("The vLLM release is unknown, so only the plainest requests are sent. See --assume-version.")
        first = answer = self._greet()
        for parameter in ("max_completion_tokens", "temperature"):
            if answer.outcome == "refused" and parameter in answer.problem:
                if parameter == "temperature":
                    del self._settings[parameter]
                else:
                    self._chat_limit = parameter
                answer = self._greet()
        if answer.status in (400, 404, 405, 422):
            self.endpoint = "completions"
            answer = self._greet()
            self.note(f"Chat does not work, so /v1/completions is used. It answered {first.problem}")
        if answer.problem:
            raise self._unusable("a request with no constraint", answer if answer.status >= 500 else first)

    def _greet(self) -> Answer:
        self._controls.clear()
        return self._control(self.endpoint, canaries.GREETING, 12, {})


def labels_for(canary: Canary, field: str | None, endpoint: str) -> dict[str, Any]:
    """What names a canary's result."""
    variant = canary.keyword or (canary.kind if canary.probe == "cfg" else None)
    return {"probe": canary.probe, "variant": variant, "field": field, "endpoint": endpoint}


def _release(text: object, owner: object) -> Version | None:
    """The version that a server gave, unless it could be a gateway's own or that of a build with no tag."""
    try:
        version = Version(str(text))
    except InvalidVersion:
        return None
    is_vllm = owner == "vllm" or (owner is None and version.major == 0)
    return version if is_vllm and version >= _FIRST_GUIDED_RELEASE else None


@contextmanager
def connect(connection: Connection, random: Random | None = None) -> Iterator[Session]:
    """A session with a server that answers. Raises ``HarnessError`` if it does not."""
    if connection.backend not in (None, *BACKENDS):
        raise UsageError(f"unknown backend {connection.backend!r}", nearest(connection.backend or "", BACKENDS))
    try:
        assumed = None if connection.version is None else Version(connection.version)
    except InvalidVersion:
        raise UsageError(f"--assume-version {connection.version!r} is not a version such as 0.35.0") from None
    with closing(Client(connection)) as client:
        session = Session(connection, client, random or Random())
        session.version = assumed
        session.discover()
        yield session
