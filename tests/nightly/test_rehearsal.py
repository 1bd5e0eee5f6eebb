"""Plan, run, merge and publish, by the workflows' own steps."""

import shlex
import shutil
import subprocess

import pytest
import typer

from guidecheck import records
from guidecheck.cli import build_app

from .conftest import BAD_DEVICE, NEW
from .github import read

TASKS = ("survey", "standin", "own", "profiles")


def runners(cuda="cuda:0:sm90", rocm="rocm:0:gfx942", tasks=("survey", "standin")):
    """Each kind of runner runs another case. The pretend vLLM has no worker of its own to emulate."""

    def variables(job):
        if job.name == "hosted":
            return {"CASE": "json-enum"} if job.matrix["task"] in tasks else None
        if job.name == "hardware":
            device = {("self-hosted", "cuda"): cuda, ("self-hosted", "rocm"): rocm}[tuple(job.labels)]
            return device and {"CASE": "json-pattern", "GUIDECHECK_DEVICE": device}
        return {}

    return variables


def publish(github, night, **changes):
    ended = {"id": night.id, "event": "schedule", "head_branch": "main", **changes}
    ended["conclusion"] = "failure" if night.failed else "success"
    return github.start("publish.yml", "workflow_run", workflow_run=ended)


def results(*folders):
    """The outcome of each record that has no cases, and of each case."""
    found = {}
    for record in (record for folder in folders for record in records.read(folder)):
        cases = {name: case["outcome"] for name, case in record.cases.items()} or {None: record.outcome}
        found |= {(record.key, name): outcome for name, outcome in cases.items()}
    return found


def starts(folder):
    return {
        (record.vendor, record.gpu_arch): record.outcome
        for record in records.read(folder)
        if (record.vllm, record.probe, record.evidence) == (NEW, "serve", "hardware")
        and record.backend
        and not record.variant
    }


def logs(jobs):
    return [job.log for job in jobs]


def test_two_nights(github):
    night = github.start("nightly.yml", "schedule", runners())
    assert not logs(night.failed)
    assert [job.labels for job in night.named("hardware")] == [["self-hosted", "cuda"], ["self-hosted", "rocm"]]
    assert [job.matrix["vllm"] for job in night.named("hosted")] == [NEW, NEW]
    sent = list(github.artifacts(night.id).iterdir())
    assert len(sent) == 4

    assert not logs(publish(github, night).failed)
    first = results(github.pages)
    assert first == results(github.checkout / "reports", *sent)
    assert starts(github.pages) == {("cuda", "sm90"): "pass", ("rocm", "gfx942"): "pass"}
    new = [record for record in records.read(github.pages) if (record.vllm, record.vendor) == (NEW, "cuda")]
    assert {"resolved", "inspected", "served"} <= {record.evidence for record in new}
    assert {"json-enum", "json-pattern"} in [set(record.cases) for record in new]
    assert (github.pages / f"site/vllm-{NEW}.html").is_file()
    assert (github.pages / "bench.json").is_file()

    # The first night's artifacts expire. Then one runner alone answers, and its server does not start.
    shutil.rmtree(github.artifacts(night.id))
    night = github.start("nightly.yml", "schedule", runners(cuda=BAD_DEVICE, rocm=None, tasks=()))
    (failed,) = night.failed
    assert f"--require hardware: {NEW} on sm90 with V0 outlines (broken)" in failed.log
    published = publish(github, night)
    assert [job.name for job in published.failed] == ["verdict"]
    assert published.named("merge")[0].outputs == {"diff": "1"}
    assert starts(github.pages) == {("cuda", "sm90"): "broken", ("rocm", "gfx942"): "pass"}
    assert results(github.pages) == first | results(*github.artifacts(night.id).iterdir())
    for record in records.read(github.pages):
        assert record.vllm != NEW or all((github.pages / name).is_file() for name in record.files("log"))
    history = subprocess.check_output(["git", "rev-list", "--count", "results"], cwd=github.repository, text=True)
    assert history.strip() == "2"


def test_with_no_gpu_runner_only_hosted_jobs_are_queued(github):
    github.variables["NIGHTLY_VENDORS"] = "none"
    queued = []
    night = github.start("nightly.yml", "schedule", lambda job: {} if job.name == "plan" else queued.append(job))
    assert not logs(night.failed)
    assert [(job.name, job.matrix["task"]) for job in queued] == [("hosted", t) for t in TASKS]


def test_at_the_deadline_the_run_is_cancelled_and_the_report_still_published(github):
    late = github.start("publish.yml", "schedule", lambda job: {"LATE_RUN": "99"})
    assert "Cancelled 99" in late.named("find")[0].log
    assert [job.name for job in late.failed] == ["verdict"]
    assert results(github.pages) == results(github.checkout / "reports")
    on_time = github.start("publish.yml", "schedule", lambda job: {"LATE_RUN": ""})
    assert [(job.name, job.passed) for job in on_time.jobs] == [("find", True)]


def test_nothing_is_published_without_the_kept_results(github):
    shutil.rmtree(github.repository)
    late = github.start("publish.yml", "schedule", lambda job: {"LATE_RUN": "99"})
    assert [job.name for job in late.failed] == ["merge"]
    assert not github.pages.exists()


@pytest.mark.parametrize("changes", [{"event": "pull_request"}, {"head_branch": "other"}])
def test_only_the_default_branchs_own_night_is_published(github, changes):
    night = github.start("nightly.yml", "schedule", lambda job: None)
    assert not publish(github, night, **changes).jobs


@pytest.mark.parametrize(
    ("task", "wanted"), [("own", {"worker": "own"}), ("profiles", {"profile": ["*"], "frontend": ["python", "rust"]})]
)
def test_a_step_that_is_not_rehearsed_is_a_valid_command(task, wanted):
    steps = read(".github/workflows/nightly.yml")["jobs"]["hosted"]["steps"]
    (line,) = [step["run"] for step in steps if step.get("if") == f"matrix.task == '{task}'"]
    _, name, *arguments = shlex.split(line)
    command = typer.main.get_command(build_app()).commands[name]
    given = command.make_context(name, arguments).params
    assert all(type(value)(given[option]) == value for option, value in wanted.items())
