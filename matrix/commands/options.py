"""Command-line options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Select = Annotated[
    list[str] | None, Option("--select", metavar="GLOB", help="Cells, such as '0.3[45].*-cuda-*'. May repeat.")
]
Everything = Annotated[bool, Option("--all", help="Every release. Serves the last patch of each minor.")]
Shard = Annotated[str | None, Option("--shard", metavar="I/N", help="Do share I of N.")]
AxesFile = Annotated[Path | None, Option("--axes", metavar="FILE", help="Another axes.toml.")]
RunnerName = Annotated[str, Option("--runner", metavar="auto|docker|venv", help="Where to install and probe.")]
BaseImage = Annotated[str | None, Option("--base-image", metavar="NAME", help="The image to build cells on.")]
Image = Annotated[str | None, Option("--image", metavar="NAME", help="Test the vLLM in this image.")]
Python = Annotated[str | None, Option("--python", metavar="PATH", help="Test the vLLM of this interpreter.")]
Wheel = Annotated[Path | None, Option("--wheel", metavar="FILE", help="Test this vLLM wheel.")]
Extra = Annotated[
    list[str] | None, Option("--with", metavar="REQUIREMENT", help="Add or bump a package, such as xgrammar==0.2.8.")
]
Model = Annotated[str | None, Option("--model", metavar="NAME", help="A model on the hub, or a folder.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
