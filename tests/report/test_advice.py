"""The picker's advice is `guidecheck recommend`'s."""

from guidecheck import axes
from guidecheck.report.search import advice
from guidecheck.results.release import by_release

from .samples import ENVIRONMENT, kernels, server


def test_asking_once_for_each_kind_of_gpu_loses_no_difference():
    vendors = axes.load().vendors
    archs = {arch: vendor for vendor in ("cuda", "rocm") for arch in vendors[vendor].gpu_archs}
    found = server("0.8.2", default=True, environment="e") + server("0.8.2", "outlines", engine="V0", environment="e")
    found += server("0.8.2", "xgrammar", evidence="hardware", gpu_arch="sm89", environment="e")
    found += [kernels("0.8.2", arch, "absent" if arch == "sm120" else "pass", vendor=it) for arch, it in archs.items()]
    found += [kernels("0.8.2", "sm70", "broken", "prefill"), kernels("0.8.2", "sm100", "broken", "mask")]
    release = by_release(found, {"e": ENVIRONMENT})["0.8.2"]
    table = advice.table(release, list(archs), ["json"])
    given = {arch: table["answers"][place]["json"] for arch, place in table["places"].items()}
    assert given == {arch: advice.answer(release, arch, "json") for arch in ("", *archs)}
    assert [given[arch].get("server") for arch in ("sm75", "sm80", "sm89", "sm120")] == [
        "V0 outlines", "V1 auto", "V1 xgrammar", None,
    ]  # fmt: skip
    assert len(table["answers"]) < len(archs) / 2
