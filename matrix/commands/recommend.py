"""``guidecheck recommend``."""

import re
import textwrap
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ..cells import native_arch
from ..diagnose import gpus
from ..errors import EXIT_USAGE, UsageError
from ..probe_table import Probe
from ..recommend import Advice, Choice, Need, recommend, served
from ..results.demand import FEATURES, Demand
from ..results.digest import shipped
from ..util.terminal import show_json, show_page

_CPU_ARCHS = ("x86_64", "aarch64")


def _commands(*lines: str) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def _alternative(other: Choice, choice: Choice | None) -> list[str]:
    is_installed = choice is not None and other.install.startswith(choice.install)
    install = other.install.removeprefix(choice.install).strip() if choice and is_installed else other.install
    said = " ".join(filter(None, (f"Or {other.backend}.", other.why, other.caveat)))
    return [said, _commands(*filter(None, (install, other.serve)))]


def _as_text(advice: Advice, date: str | None) -> str:
    parts = ["No release in the results meets this need with a backend of its own."]
    if choice := advice.choice:
        field = [f"Send constraints as {choice.request_field}."] if choice.request_field else []
        server = f"engine {choice.engine}, backend {choice.backend}"
        server += f", {choice.frontend.title()} front end" if choice.profile else ""
        parts = [
            f"vLLM {choice.vllm}, {server}. Evidence: {choice.evidence}.",
            _commands(choice.install, choice.serve),
            "\n".join([*choice.notes, *field]),
        ]
    parts += (part for other in advice.alternatives for part in _alternative(other, choice))
    lines = []
    for why, group in groupby(advice.passed_over, key=lambda item: item[1]):
        newest, *older = (name for name, _ in group)
        lines.append(f"  {older[-1] + ' to ' if older else ''}{newest}: {why}")
    return "\n\n".join(
        [*parts, *(["\n".join(["Passed over:", *lines])] if lines else []), f"Matrix results of {date}."]
    )


def _without(model: str, kind: str) -> NoReturn:
    raise UsageError(f"{model} is served with no {kind} parser", "Leave that out of --need.")


def command(
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Your model, such as Qwen/Qwen3-8B. Gives its parsers and flags.")
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(help="A model or an architecture: V100, sm90, 8.6, MI300X, gfx942.")
    ] = None,
    need: Annotated[
        str | None,
        typer.Option(
            help=f"All that you will send, with commas: any of {', '.join(FEATURES)}. "
            "By default regex, json and cfg, on a backend that breaks nothing else."
        ),
    ] = None,
    tool_parser: Annotated[str | None, typer.Option(metavar="NAME", help="Your model's. Adds tools to --need.")] = None,
    reasoning_parser: Annotated[
        str | None, typer.Option(metavar="NAME", help="Your model's. Adds reasoning to --need.")
    ] = None,
    python_version: Annotated[str | None, typer.Option(help="Such as 3.12.")] = None,
    cpu_arch: Annotated[str, typer.Option(help="The server's CPU: x86_64 or aarch64.")] = "x86_64",
    vllm: Annotated[str | None, typer.Option(help="Consider only this release.")] = None,
    results: Annotated[Path | None, typer.Option(help="Use this results folder, not the shipped results.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Name the newest release, backend and flags that the results support. Works offline. Exits 2 if none does."""
    python = re.fullmatch(r"(3\.\d{1,2})(?:\.\d+)?", python_version.strip()) if python_version is not None else None
    if python_version is not None and python is None:
        raise UsageError(f"--python-version {python_version!r} is not of the form 3.12")
    if native_arch(cpu_arch) not in _CPU_ARCHS:
        raise UsageError(f"--cpu-arch {cpu_arch!r} is not one of {', '.join(_CPU_ARCHS)}")
    if model is not None and (tool_parser or reasoning_parser):
        raise UsageError("--model gives the parsers: leave out --tool-parser and --reasoning-parser")
    named = list(Demand.features) if need is None else need.lower().replace(",", " ").split()
    named += [probe for probe, parser in ((Probe.TOOLS, tool_parser), (Probe.REASONING, reasoning_parser)) if parser]
    if not named:
        raise UsageError("--need names nothing", f"Give any of {', '.join(FEATURES)}.")
    if results is None:
        digest = shipped()
    else:
        from ..diagnose.refresh import build

        digest = build(results)
    known = None if model is None else served(model, digest.releases)
    if known and Probe.TOOLS in named:
        tool_parser = known.setup.tool_parser or _without(known.like, "tool")
    if known and Probe.REASONING in named:
        reasoning_parser = known.setup.reasoning_parser or _without(known.like, "reasoning")
    wanted = Need(
        model=known,
        features=tuple(dict.fromkeys(named)),
        only=need is not None and known is None,
        tool_parser=tool_parser,
        reasoning_parser=reasoning_parser,
        gpu_arch=None if gpu is None else gpus.architecture(gpu),
        python=python[1] if python else None,
        cpu_arch=native_arch(cpu_arch),
        vllm=vllm and vllm.removeprefix("v"),
    )
    advice = recommend(digest.releases, wanted)
    if as_json:
        passed_over = [{"vllm": name, "why": why} for name, why in advice.passed_over]
        choice = advice.choice and asdict(advice.choice)
        answer = {
            "need": asdict(wanted),
            "recommendation": choice,
            "alternatives": list(map(asdict, advice.alternatives)),
            "passed_over": passed_over,
            "data_date": digest.date,
        }
        show_json(answer)
    else:
        show_page(_as_text(advice, digest.date))
    if advice.choice is None:
        raise typer.Exit(EXIT_USAGE)
