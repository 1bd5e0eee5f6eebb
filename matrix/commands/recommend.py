"""``guidecheck recommend``."""

import re
import textwrap
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from ..cells import native_arch
from ..diagnose import gpus
from ..errors import EXIT_USAGE, UsageError
from ..recommend import FEATURES, Advice, Need, recommend
from ..results.digest import shipped
from ..util.terminal import show_json, show_page

_CPU_ARCHS = ("x86_64", "aarch64")


def _as_text(advice: Advice, date: str | None) -> str:
    parts = ["No release in the results meets this need."]
    if choice := advice.choice:
        parts = [
            f"vLLM {choice.vllm}, engine {choice.engine}, backend {choice.backend}. Evidence: {choice.evidence}.",
            textwrap.indent(f"{choice.install}\n{choice.serve}", "    "),
            "\n".join(
                [*choice.notes, *([f"Send constraints as {choice.request_field}."] if choice.request_field else [])]
            ),
        ]
    lines = []
    for why, group in groupby(advice.passed_over, key=lambda item: item[1]):
        newest, *older = (name for name, _ in group)
        lines.append(f"  {older[-1] + ' to ' if older else ''}{newest}: {why}")
    return "\n\n".join(
        [*parts, *(["\n".join(["Passed over:", *lines])] if lines else []), f"Matrix results of {date}."]
    )


def command(
    gpu: Annotated[
        str | None, typer.Option(help="A model or an architecture: V100, sm90, 8.6, MI300X, gfx942.")
    ] = None,
    need: Annotated[str, typer.Option(help=f"Any of {', '.join(FEATURES)}, with commas.")] = "regex,json,cfg",
    tool_parser: Annotated[str | None, typer.Option(metavar="NAME", help="Your model's. Adds tools to --need.")] = None,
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
    features = tuple(dict.fromkeys(need.lower().replace(",", " ").split() + ["tools"] * bool(tool_parser)))
    if not features:
        raise UsageError("--need names nothing", f"Give any of {', '.join(FEATURES)}.")
    gpu_arch = None if gpu is None else gpus.architecture(gpu)
    wanted = Need(
        gpu_arch,
        features,
        python[1] if python else None,
        native_arch(cpu_arch),
        vllm and vllm.removeprefix("v"),
        tool_parser,
    )
    if results is None:
        digest = shipped()
    else:
        from ..diagnose.refresh import build

        digest = build(results)
    advice = recommend(digest.releases, wanted)
    if as_json:
        passed_over = [{"vllm": name, "why": why} for name, why in advice.passed_over]
        choice = advice.choice and asdict(advice.choice)
        answer = {
            "need": asdict(wanted),
            "recommendation": choice,
            "passed_over": passed_over,
            "data_date": digest.date,
        }
        show_json(answer)
    else:
        show_page(_as_text(advice, digest.date))
    if advice.choice is None:
        raise typer.Exit(EXIT_USAGE)
