"""Ways to reach a real release's server, which listens only inside its cell."""

import json

from guidecheck import axes
from guidecheck.agent.protocol import MODEL_NAME, UNMARKED, Exchange, Order
from guidecheck.deployment import Setup
from guidecheck.install.opening import Options, open_agent, release_target

AXES = axes.load()


def opened(release="0.36.0"):
    return open_agent(release_target(AXES, release), Options(AXES, "venv"))


def with_parser(name, *flags):
    return Setup("V1", "guiderail", ("--enable-auto-tool-choice", "--tool-call-parser", name, *flags))


def post(server, path, body, text):
    """The reply to a request whose model wants to write that text, and what the stand-in saw."""
    request = {"path": path, "body": body and {"model": MODEL_NAME, **body}, "after": 0}
    options = {"requests": [request], "orders": {UNMARKED: Order(text=text)}, "seconds": 120, "log_start": None}
    done = server.agent.channel.call("send", Exchange, 180, **options)
    return done.replies[0], done.notes[UNMARKED]


def run(agent, script):
    """Run a script with the release's Python, and return the process."""
    done = agent.run("probes.offline", [script, "", json.dumps({})], 600)
    assert done.status == 0, done.log
    return done
