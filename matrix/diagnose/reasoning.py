"""A finding for an error that no rule knows, from whom it blames and which versions are installed."""

import re

from . import stack
from .blame import Blame
from .findings import Finding, pip_install, with_commands
from .installation import Installation, backend_flag

_REFUSAL = re.compile(
    r"(?i)pars(?:e|ing)|lexer|unsupported|not support|unsatisfiable|invalid|unexpected(?:token|char|eof)|syntax"
    r"|too complex|cannot be (?:an )?empty|not translate|not allow|undefined rule|not defined"
    r"|failed to (?:transform|convert|compile)|only (?:use|support)|timed out|nested too|recursion"
)
_DOCTOR = "guidecheck doctor"


def restoring(here: Installation, name: str, prose: str) -> str:
    """A fix that puts a package back to what vLLM was made with, or that finds out what that is."""
    if wanted := here.restore(name):
        return with_commands(prose, pip_install([wanted]))
    return with_commands(f"{prose} This compares the installed versions with vLLM's pins:", _DOCTOR)


def _version_fault(here: Installation, found: Blame) -> tuple[str, str] | None:
    """The package involved whose version is off, and how. Drift counts only where an interface has moved."""
    names = [name for name in dict.fromkeys((found.provider, *found.packages)) if name]
    checks = (here.violation, here.drift) if found.kind == "mismatch" else (here.violation,)
    return next(((name, said) for check in checks for name in names if (said := check(name))), None)


def _missing(here: Installation, found: Blame) -> tuple[str, str]:
    name = str(found.provider)
    cause = f"{name} is not installed in this interpreter" + (
        f", and {found.caller} imports it." if found.caller else "."
    )
    if wanted := here.restore(name) or (name in stack.WATCHED and name not in ("pyairports", "guiderail") and name):
        return cause, with_commands("Install it.", pip_install([wanted]))
    return cause, "Install the distribution that provides that module. Its name may differ from the module's."


def _mismatch(here: Installation, found: Blame) -> tuple[str, str]:
    provider = found.provider or next((name for name in found.packages if name != found.caller), None)
    caller = found.caller if found.caller and found.caller != provider else "The calling code"
    if provider is None:
        cause = f"{caller} was given an object or arguments that it was not written for, so two versions do not match."
    else:
        cause = f"{caller} expects an interface that the installed {provider} lacks: their versions do not match."
    if provider in (None, "vllm"):
        return cause, with_commands("Upgrade the caller, or use the vLLM that it was written for. To compare:", _DOCTOR)
    return cause, restoring(here, str(provider), f"Install the {provider} that came with this vLLM.")


def _raised(here: Installation, found: Blame, text: str) -> tuple[str, str]:
    first = found.packages[0]
    who = "vLLM's guided-decoding code" if first == "vllm" else first
    if first not in (*stack.BACKENDS, "vllm") or (found.frame and found.frame.function == "<module>"):
        return f"{who} does not work in this environment.", with_commands("Check the imports and versions:", _DOCTOR)
    trial = "guidecheck try CONSTRAINT_FILE --vllm " + here.placeholders()["vllm"]
    if _REFUSAL.search(text):
        cause = f"{who} does not accept this constraint or these options. The error says which part."
        return cause, with_commands("Change that part, or see which backend takes it:", trial)
    other = "xgrammar" if first == "llguidance" else "guidance"
    if here.vllm is not None and here.vllm.release < (0, 8, 2):
        other = "lm-format-enforcer" if first.startswith("outlines") else "outlines"
    prose = "Upgrade vLLM, or try another backend. `guidecheck try` shows whether one constraint sets it off."
    fix = here.switching(other, with_commands(prose, backend_flag(other, here.vllm)))
    return f"The error comes from {who}, on a guided request.", fix


def reasoned(here: Installation, found: Blame, text: str, evidence: tuple[str, ...]) -> Finding | None:
    """The finding for a blamed error, or None when nothing can be said of it."""
    if found.topic == "architecture":
        cause = "A kernel or feature does not suit this GPU's architecture. This is not specific to guided decoding."
        command = "guidecheck recommend --gpu " + here.placeholders()["gpu"]
        fix = with_commands("Turn off the feature that the error names, or find a release that suits the GPU:", command)
        return Finding("gpu-architecture", found.packages, cause, fix, (*evidence, *here.facts.lines("gpu")))
    fault = _version_fault(here, found)
    if found.kind == "missing":
        cause, fix = _missing(here, found)
    elif found.kind == "mismatch" and (found.topic == "guided" or found.provider or fault):
        cause, fix = _mismatch(here, found)
    elif found.topic == "guided":
        cause, fix = _raised(here, found, text)
    else:
        return None
    packages = found.packages
    if fault and found.kind != "missing":
        name, said = fault
        cause, evidence = f"{cause} {said}", (*evidence, *here.facts.lines("vllm", name))
        fix = restoring(here, name, f"Install the {name} that this vLLM was made with.")
        packages = (name, *packages)
    if found.topic == "other":
        kind = "missing-module" if found.kind == "missing" else "version-mismatch"
        return Finding(kind, (), f"{cause} Nothing ties this to guided decoding.", fix, evidence)
    kind = {"missing": "missing", "mismatch": "mismatch", "raised": "error-in"}[found.kind]
    return Finding(f"{kind}-{packages[0]}", packages, cause, fix, evidence)
