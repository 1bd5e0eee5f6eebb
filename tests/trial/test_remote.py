import json

import pytest

from guidecheck.cli import main

from ..live.fakes import Server

SCHEMA = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 18}}, "required": ["age"]}


@pytest.mark.parametrize(
    ("settings", "code", "outcome", "keyword"),
    [
        ({}, 0, "pass", None),
        ({"skipped": ("minimum",)}, 1, "leaks", "minimum"),
        ({"version": "0.8.2"}, 2, "not-run", None),
    ],
)
def test_a_live_server_is_sampled(tmp_path, capsys, settings, code, outcome, keyword):
    (tmp_path / "a.json").write_text(json.dumps(SCHEMA))
    server = Server(**settings)
    try:
        with pytest.raises(SystemExit) as stop:
            main(["try", str(tmp_path / "a.json"), "--url", server.url, "--json"])
    finally:
        server.stop()
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (stop.value.code, result["outcome"], result["keyword"]) == (code, outcome, keyword)
