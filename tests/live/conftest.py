import json
from dataclasses import dataclass

import pytest

from guidecheck.cli import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out)

    @property
    def outcomes(self):
        """Outcomes on the main endpoint, by keyword or else by field."""
        results = self.report["results"]
        return {
            (item.get("variant") if item["probe"] == "json" else None) or item["field"]: item["outcome"]
            for item in results
            if item["endpoint"] == results[0]["endpoint"]
        }


@pytest.fixture
def check(capsys):
    def run(url, *flags, as_json=True):
        with pytest.raises(SystemExit) as stop:
            main(["check", "--url", url, *map(str, flags), *(["--json"] if as_json else [])])
        return Run(stop.value.code, *capsys.readouterr())

    return run
