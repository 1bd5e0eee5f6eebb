"""How a probe tells the stand-in what to write, and how the stand-in reports what it met.

The prompt carries only a short marker, which survives any chat template. The order itself and the stand-in's notes
on it are files in a folder that both can reach.
"""

from __future__ import annotations

import json
import os
import re
import secrets
from pathlib import Path
from typing import Any

VARIABLE = "GUIDECHECK_EXCHANGE"
UNMARKED = "unmarked"
"""The order for prompts with no marker, so that a user's request can be replayed unchanged."""
RESULT = "result"
"""The file in which a script leaves what it saw, as JSON."""
_MARKER = re.compile(r"gcx([a-p]{8})xcg")


class Exchange:
    """One server's folder of orders and notes."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(os.environ[VARIABLE])

    def place(self, order: dict[str, Any], name: str | None = None) -> str:
        """Leave an order, and return its name."""
        name = name or "".join(secrets.choice("abcdefghijklmnop") for _ in range(8))
        (self.folder / name).write_text(json.dumps(order), encoding="ascii")
        return name

    @staticmethod
    def prompt(name: str) -> str:
        """A prompt that names an order."""
        return f"gcx{name}xcg\n"

    def find(self, prompt: str) -> tuple[str | None, dict[str, Any]]:
        """The order for a prompt, with its name. Where there is none, the real model answers."""
        match = _MARKER.search(prompt)
        name = match[1] if match else UNMARKED
        try:
            return name, json.loads((self.folder / name).read_text(encoding="ascii"))
        except FileNotFoundError:
            return None, {"mode": "model"}

    def note(self, name: str, key: str, value: object) -> None:
        """Report something about an order."""
        with (self.folder / f"{name}.notes").open("a", encoding="ascii") as file:
            file.write(json.dumps([key, value]) + "\n")

    def collect(self, name: str) -> dict[str, Any]:
        """Withdraw an order and return the latest note of each kind on it."""
        (self.folder / name).unlink(missing_ok=True)
        path = self.folder / f"{name}.notes"
        if not path.exists():
            return {}
        lines = path.read_text(encoding="ascii").split("\n")[:-1]
        path.unlink()
        return dict(json.loads(line) for line in lines)

    def blame_stand_in(self, trace: str) -> None:
        """Report a fault in the stand-in's own code, which from outside looks just like a crash of vLLM."""
        (self.folder / "fault").write_text(trace, encoding="utf-8")

    def fault(self) -> str | None:
        """The stand-in's own fault, if it had one."""
        path = self.folder / "fault"
        return path.read_text(encoding="utf-8") if path.exists() else None
