"""Examining an environment: ``probes/collector.py`` gathers the facts there, and they are judged here."""

from .assess import assess
from .collected import Collected, parse
from .places import collector, in_container, in_image, in_interpreter

__all__ = ["Collected", "assess", "collector", "in_container", "in_image", "in_interpreter", "parse"]
