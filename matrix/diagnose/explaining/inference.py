"""A finding for an error that no rule knows, from whom it blames and which versions are installed."""

import re

from .. import backends, stack
from ..catalogue import advice
from ..catalogue.placing import Placed
from ..findings import Finding, pip_install, with_commands
from ..installation import Installation
from ..logs.facts import Trust
from ..restoring import DOCTOR, restoring
from ..rules import causes, fill
from .blame import Blame

_NAMED = re.compile(r"--[a-z][\w-]+|\b[a-z]+(?:[_.][a-z]+)*_[a-z]+\b|\btools\b")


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
        prose = "Upgrade the caller, or use the older or newer vLLM that it was written for. To compare:"
        return cause, with_commands(prose, DOCTOR)
    plugin = found.caller if found.caller in stack.PLATFORM_PLUGINS else here.platform_plugin
    if plugin and found.topic == "guided":
        prose = f"{plugin} brings its own calls to {provider}. Upgrade {plugin}, or go back to the release that worked."
        return cause, with_commands(f"{prose} To compare the versions:", DOCTOR)
    prose = (
        f"Pin {provider} to the release that came with this vLLM: upgrade {provider} if it is older, or downgrade "
        f"{provider} if it is newer. If it is that release, upgrade vLLM."
    )
    return cause, restoring(here, str(provider), prose)


def _upgrading(here: Installation, found: Blame) -> str:
    """The release that no longer has a message, as a fix that may work."""
    package = found.placed.printed.package if found.placed else ""
    release = found.placed.gone_from(here.facts.version(package, Trust.PROSE)) if found.placed else None
    if release is None:
        return ""
    name = stack.title(package)
    pinned = "" if package == "vllm" else " A newer vLLM may be needed to allow it."
    return f"From {release} on, {name} no longer has this message, so it may help to upgrade {name}.{pinned}"


def _raised(here: Installation, found: Blame, text: str, origin: str) -> tuple[str, str]:
    first, printed = found.packages[0], found.placed.printed if found.placed else None
    who = stack.title(first)
    importing = found.frame is not None and found.frame.function == "<module>"
    if printed is None and (first not in (*stack.BACKENDS, "vllm") or importing):
        prose = f"Upgrade {who}, or install it again. This checks the imports and versions:"
        return f"{who} does not work in this environment.", with_commands(prose, DOCTOR)
    place = f"{found.frame.place} {found.frame.function}" if found.frame else origin
    kind = advice.for_message(printed, text) if printed else advice.fitting(f"{first} {place}", text)
    named = list(dict.fromkeys(_NAMED.findall(printed.text if printed else text[:300])))[:4]
    values = here.placeholders() | {"who": who, "named": ", ".join(f"`{name}`" for name in named) or "what it names"}
    values["upgrade"] = "vLLM" if first == "vllm" else f"vLLM, or upgrade {who} as far as vLLM allows"
    fix = [
        with_commands(fill(kind.fix, values), fill(kind.paste, values)),
        *(causes.weighed(kind.causes, here.facts, text)[0] if kind.causes else ()),
        _upgrading(here, found),
        backends.switching(here, found.packages) if kind.switch else "",
    ]
    cause = fill(kind.cause, values) + (f" {found.placed.sentence()}" if found.placed else "")
    return cause, "\n".join(filter(None, fix))


def if_it_is(here: Installation, lookalike: Placed, text: str) -> str:
    """The advice for a message that an error may be, put as a condition."""
    found = Blame("guided", "raised", lookalike.packages, placed=lookalike)
    fix = _raised(here, found, text, "")[1].partition("\n")[0]
    return f"If it came on a guided request: {fix.removesuffix(' To see which backend takes it:')}"


def inferred(here: Installation, found: Blame, text: str, evidence: tuple[str, ...], origin: str) -> Finding | None:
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
        cause, fix = _raised(here, found, text, origin)
    else:
        return None
    packages = found.packages
    if fault and found.placed and found.placed.printed.package != fault[0]:
        fault = None  # the message is explained, and another package's version has no part in it
    if fault and found.kind != "missing":
        name, said = fault
        cause, evidence = f"{cause} {said}", (*evidence, *here.facts.lines("vllm", name))
        fix = restoring(here, name, f"Install the {name} that this vLLM was made with.")
        packages = (name, *packages)
    if found.topic == "other":
        kind = "missing-module" if found.kind == "missing" else "version-mismatch"
        tie = "" if stack.mentioned_in(evidence) else " Nothing ties this to guided decoding."
        return Finding(kind, (), cause + tie, fix, evidence)
    kind = {"missing": "missing", "mismatch": "mismatch", "raised": "error-in"}[found.kind]
    return Finding(f"{kind}-{packages[0]}", packages, cause, fix, evidence)
