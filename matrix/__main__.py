"""``python -m guidecheck``."""

from .cli import main

main()
