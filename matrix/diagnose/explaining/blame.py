"""Whose fault an error is when no rule knows it: by its frames, and by the modules and symbols that it names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .. import stack
from ..catalogue.placing import Clues, Placed, place
from ..logs.facts import Facts
from ..logs.lines import Frame, is_relayed
from ..logs.tracebacks import Failure

_GUIDED_WORDS = re.compile(
    r"(?i)guided[_ -]?(?:decod|json|regex|choice|grammar|options|whitespace|params|backend)|structured[_ -]?output"
    r"|\bgrammars?\b|json[_ ]?(?:schema|object)|response_format|structural[_ ]tag|logits[_ ]processors\b|\bFSM\b"
    r"|bitmask|\b[EG]BNF\b|\bregex (?:uses|does|compil|pars)|parsing regex|look-?(?:around|ahead|behind|back)s? "
    r"|backreference|(?-i:\b(?:anyOf|allOf|oneOf|(?:additional|pattern)Properties|prefixItems)\b)|\$ref\b|schema type"
    r"|vocabulary of the tokenizer|referenced rules|rule (?:format|definition)"
    r"|tool_choice|(?:tool|reasoning)[_ -]?(?:call[_ -]?)?parser|auto-tool-choice|\$defs\b"
    r"|Delta(?:Tool|Function)Call|ExtractedToolCall|partial_json_parser\.core|\baccept_tokens\b|streamed_args_for_tool"
    r"|prev_tool_call_arr|extract_(?:tool_calls|reasoning)"
)
_TOOL_CODE = re.compile(r"\btool_parser\.|\breasoning_parser\.|\btool_calls\b")
_ARCHITECTURE_WORDS = re.compile(
    r"(?i)\bsm_?\d{2,3}[af]?\b|\bgfx\d\w{2,3}\b|\bcompute_\d+|(?:compute|cuda|device|minimum|current) capability"
    r"|\b(?:Pascal|Volta|Turing|Ampere|Hopper|Blackwell)\b|(?:this|gpu|cuda|unsupported) arch|unsupported toolchain"
    r"|out of resource: shared memory|not supported (?:for|on) the current GPU|invalid device function"
    r"|kernel image|invalid ISA"
)
_MISSING = re.compile(r"No module named '?([\w.]+)|No package metadata was found for ([\w.-]+)")
_FROM_MODULE = re.compile(
    r"cannot import name '?\w+'? from (?:partially initialized module )?'?([\w.]+)|module '([\w.]+)' has no attr"
)
_MISMATCH = re.compile(
    r"(?<!'NoneType' object )has no attribute|[Uu]nexpected keyword argument|positional[ -](?:only )?argument"
    r"|required (?:keyword-only )?argument|incompatible (?:function|constructor) arguments|undefined symbol"
    r"|binary incompatibility|abstract (?:class|method)|compiled (?:using|against) NumPy|_ARRAY_API|requires at least"
)
_PATH = re.compile(r"(?<![\w.])(?:[A-Z]:)?(?:/[^\s/'\":,()]+){3,}")
_SETTING = re.compile(r"\b\w+=(?:'[^']*'|\w*\([^()]*\)|[^\s,]+)|['\"](?:input|prompt|messages)['\"]: .*")
_SERVES_GUIDED = re.compile(r"tokenizer|/utils|sampling_params|logger|envs")
_LOADS_MODEL = re.compile(r"from_pretrained|get_tokenizer|init_tokenizer|tokenizer_from_config")
_FOUNDATIONS = ("torch", "transformers", "numpy", "vllm")


@dataclass(frozen=True)
class Blame:
    """``topic`` is ``guided``, ``architecture`` or ``other``, and ``packages`` those involved, likeliest first.

    ``kind`` is ``missing`` (``provider`` is not installed), ``mismatch`` (``caller`` expects another version of
    ``provider``) or ``raised``. ``frame`` is the one that ties the error to the topic, and ``placed`` the
    catalogue's message, if it is one.
    """

    topic: str
    kind: str
    packages: tuple[str, ...]
    provider: str | None = None
    caller: str | None = None
    frame: Frame | None = None
    placed: Placed | None = None


def _plain(text: str) -> str:
    """An error message without the paths and dumps of settings in which any package's name may appear."""

    def tail(path: re.Match[str]) -> str:
        installed = path[0].partition("-packages/")[2]
        return installed or "/".join(path[0].split("/")[-2:])

    return _SETTING.sub("", _PATH.sub(tail, text[:1500].replace("\\", "/")))


def _guided_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame of the guided-decoding stack, unless it had only called something that failed by itself."""
    deeper = False
    for frame in reversed(frames):
        owner = stack.owner(frame.path)
        if owner in stack.GUIDED or stack.is_vllm_guided(frame.path, frame.function):
            runs_a_model = deeper and "outlines/models/" in frame.path and frame.function != "<module>"
            return None if runs_a_model else frame
        does_not_import = owner in _FOUNDATIONS and frame.function == "<module>"
        if does_not_import or _LOADS_MODEL.search(frame.function):
            return None
        if owner == "vllm" and not _SERVES_GUIDED.search(frame.path):
            return None
        deeper = deeper or owner is not None
    return None


def _interface(text: str, named: list[str]) -> tuple[str, str | None]:
    if missing := _MISSING.search(text):
        module = (missing[1] or missing[2]).rstrip(".")
        return "mismatch" if "." in module else "missing", stack.distribution(module)
    if source := _FROM_MODULE.search(text):
        return "mismatch", stack.distribution(source[1] or source[2])
    return ("mismatch", next(iter(named), None)) if _MISMATCH.search(text) else ("raised", None)


def _ordered(*names: str | None) -> tuple[str, ...]:
    """The names once each. A helper only does what it is asked, so the package that called it goes first."""
    found = list(dict.fromkeys(filter(None, names)))
    if found and found[0] in stack.USED_BY:
        callers = (name for name in found if name in stack.BACKENDS or name == stack.USED_BY[found[0]])
        found.insert(0, next(callers, found[0]))
    return tuple(dict.fromkeys(found))


def _by_frames_and_words(root: Failure, frames: Sequence[Frame], origin: str, backend: str) -> Blame:
    text = _plain(f"{root.kind}: " + "\n".join([root.message, *root.lines[1:]]))
    owners = [name for frame in reversed(frames) if (name := stack.owner(frame.path))]
    raiser = next(iter(owners), None)
    named = stack.named_in(text)
    if "." in root.kind and (thrower := stack.distribution(root.kind)) in stack.GUIDED:
        named.insert(0, thrower)
    kind, provider = _interface(text, named)
    frame = _guided_frame(frames)
    stated = [name for name in (provider, *named) if name in stack.GUIDED]
    adapter = stack.named_in(f"{frame.path.rpartition('/')[2]} {frame.function} {root.source}" if frame else origin)
    adapter = [name for name in adapter if name in stack.BACKENDS]

    # Words alone tie an error to vLLM only if it may have come from there.
    elsewhere = owners and not any(name.startswith("vllm") for name in owners) and not is_relayed(root.text)
    failing_code = root.source if raiser == "vllm" and _TOOL_CODE.search(root.source) else ""
    worded = failing_code or (not elsewhere and _GUIDED_WORDS.search(f"{text} {origin}"))
    if frame is None and not stated and not adapter and not worded:
        if _ARCHITECTURE_WORDS.search(text):
            toolchain = "triton" if re.search(r"(?i)triton|ptxas|fp8e4nv|out of resource", text) else raiser
            return Blame(
                "architecture", "raised", _ordered(toolchain, "vllm", "torch"), frame=frames[-1] if frames else None
            )
        return Blame("other", kind, _ordered(provider, *named, raiser), provider, raiser)

    in_stack = [name for name in owners if name in stack.GUIDED] if frame else []
    helped = [stack.likely_caller(name, backend) for name in (*stated, *in_stack) if name in stack.USED_BY]
    if stack.BACKENDS.intersection(in_stack + adapter):  # no need to guess which backend called the helper
        helped = [name for name in (*in_stack, *adapter) if name in stack.BACKENDS]
    if kind == "missing":
        packages = _ordered(provider) + _ordered(*in_stack, *helped, *adapter)
    elif stated or in_stack:
        first = [*in_stack[:1], *stated] if kind == "raised" else [*stated, *in_stack[:1]]
        packages = _ordered(*first, *in_stack, *helped, provider, raiser, *named)
    else:  # raised by vLLM's own guided-decoding code, or by what that called
        at_hand = None if frame is None and is_relayed(root.text) else raiser  # a client only passes it on
        packages = _ordered(provider if kind == "mismatch" else None, "vllm", *adapter, at_hand, *named)
    caller = next((name for name in owners if name != provider), None) if raiser == provider else raiser
    return Blame("guided", kind, tuple(dict.fromkeys(packages))[:3], provider, caller, frame)


def blame(root: Failure, frames: Sequence[Frame], facts: Facts, origin: str = "") -> Blame:
    """Blame an error. ``frames`` led to it, outermost first, and ``origin`` logged it."""
    found = _by_frames_and_words(root, frames, origin, facts.get("backend") or "")
    suspects = found.packages if found.topic == "guided" else ()
    own_frames = root.frames or frames
    placed = place(root.text, Clues(root.kind, own_frames, origin, suspects, facts))
    if placed is None or (found.kind != "raised" and found.provider):
        return found
    plugins = [name for name in suspects if name in stack.PLATFORM_PLUGINS]
    named = [name for name in suspects[:1] if name in stack.BACKENDS and name in placed.packages]
    packages = tuple(dict.fromkeys((*named, *placed.packages, *plugins)))[:3]
    return replace(found, topic="guided", kind="raised", packages=packages, placed=placed)
