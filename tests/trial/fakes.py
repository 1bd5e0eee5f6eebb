"""Labs whose backends are wrong on purpose. A backend is a function from a case and a text to whether it is allowed."""

from contextlib import contextmanager
from types import SimpleNamespace

from guidecheck.agent.client import Reply, Setup, Verdict
from guidecheck.judges import verdict


def exact(case, text):
    return verdict(case["kind"], case["constraint"], text).valid is not False


def _without(value, keyword):
    if isinstance(value, dict):
        return {key: _without(inner, keyword) for key, inner in value.items() if key != keyword}
    return [_without(inner, keyword) for inner in value] if isinstance(value, list) else value


def forgetting(keyword):
    return lambda case, text: exact({**case, "constraint": _without(case["constraint"], keyword)}, text)


class FakeLab:
    """``backends`` maps names to backends, or to the verdict that every request gets."""

    def __init__(self, backends, walks=(), start=None):
        self.backends, self.walks, self.start = backends, walks, start or Verdict("pass")
        self.started, self.cases = [], []

    @contextmanager
    def serve(self, setup):
        self.started.append(setup)
        self.backend = self.backends.get(setup.backend)
        yield self.start if self.backend else Verdict("absent")

    def judge(self, case, timeout, each=False):
        self.cases.append(case)
        if isinstance(self.backend, Verdict):
            return self.backend
        leaked = [text for text in case["invalid"] if self.backend(case, text)]
        rejected = [texts[0] for texts in case["valid"] if not any(self.backend(case, text) for text in texts)]
        outcome = "leaks" if leaked else "too-strict" if rejected else "pass"
        return Verdict(outcome, data={"leaked": leaked, "rejected": rejected})

    def wander(self, case, seeds, max_tokens, timeout):
        self.cases.append(case)
        if isinstance(self.backend, Verdict):
            return [] if self.backend.outcome == "ignored" else [Reply(400, "", [], False, self.backend)]
        return [Reply(200, "", [text], True) for text in self.walks]

    def opened(self, release):
        setups = [Setup("V1", name) for name in self.backends]
        return SimpleNamespace(lab=self, release=release, fingerprint=release, setups=setups)
