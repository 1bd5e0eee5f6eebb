"""Detection, choice and pass-through, on made-up hosts."""

import os

import pytest
from docker.models.containers import _create_container_args

from guidecheck.errors import UsageError
from guidecheck.hardware import Device, choose, detect, matching
from guidecheck.hardware.detect import output_of

NVIDIA_SMI = """\
0, GPU-aaaa1111-0000, 9.0, 580.65.06, NVIDIA H100 80GB HBM3
Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error
2, GPU-bbbb2222-0000, 12.0, 580.65.06, NVIDIA GeForce RTX 5090
3, GPU-bbbb3333-0000, 9.0, 580.65.06, NVIDIA H100 80GB HBM3
4, GPU-cccc4444-0000, [N/A], 580.65.06, Unknown
"""
ROCMINFO = """\
*******
Agent 1
*******
  Name:                    AMD EPYC
  Device Type:             CPU
*******
Agent 2\x20\x20
*******
  Name:                    gfx1100\x20\x20
  Uuid:                    GPU-XX
  Marketing Name:          Radeon RX 7900 XTX
  Device Type:             GPU
  ISA Info:
    ISA 1
      Name:                    amdgcn-amd-amdhsa--gfx1100
"""


@pytest.fixture
def nvidia(tmp_path):
    return detect(lambda command: NVIDIA_SMI if command[0] == "nvidia-smi" else "", tmp_path / "empty")


@pytest.fixture
def amd(tmp_path):
    """Node 0 is the CPU, and node 3's device is not passed in to this host."""
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "dri/renderD128", "dri/renderD136", "dri/renderD152"):
        (tmp_path / "dev" / name).touch()
    for node, target, minor in ((0, 0, 0), (10, 120001, 152), (1, 90010, 128), (2, 90402, 136), (3, 90402, 144)):
        folder = tmp_path / f"sys/class/kfd/kfd/topology/nodes/{node}"
        folder.mkdir(parents=True)
        (folder / "properties").write_text(f"gfx_target_version {target}\ndrm_render_minor {minor}\nunique_id {node}\n")
    return detect(lambda command: "", tmp_path)


def host_config(arguments):
    """What the Docker SDK would send to an engine. It refuses a keyword that it does not know."""
    return _create_container_args({"image": "cell", "version": "1.44", **arguments})["host_config"]


def test_nvidia(nvidia):
    assert [(device.index, device.arch) for device in nvidia] == [(0, "sm90"), (2, "sm120"), (3, "sm90")]
    assert (nvidia[0].name, nvidia[0].driver) == ("NVIDIA H100 80GB HBM3", "580.65.06")


def test_amd_from_the_kernel(amd):
    assert [(device.index, device.arch) for device in amd] == [(0, "gfx90a"), (1, "gfx942"), (2, "gfx1201")]


def test_amd_from_rocminfo(tmp_path):
    found = detect(lambda command: ROCMINFO if command == ["rocminfo"] else "", tmp_path)
    assert found == [Device("rocm", "gfx1100", 0, "Radeon RX 7900 XTX")]


def test_no_gpu_and_no_tools(tmp_path):
    assert detect(lambda command: output_of([str(tmp_path / command[0])]), tmp_path) == []
    assert detect(lambda command: "NVIDIA-SMI has failed because it couldn't communicate", tmp_path) == []


def test_nvidia_devices_go_in_by_uuid(nvidia):
    (request,) = host_config(nvidia[0].docker_arguments(nvidia[2]))["DeviceRequests"]
    assert (request["Driver"], request["DeviceIDs"]) == ("nvidia", ["GPU-aaaa1111-0000", "GPU-bbbb3333-0000"])
    assert nvidia[0].environment(nvidia[2]) == {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "0,3"}


def test_only_the_chosen_amd_device_goes_in(amd):
    config = host_config(amd[1].docker_arguments())
    assert [item["PathOnHost"] for item in config["Devices"]] == ["/dev/kfd", "/dev/dri/renderD136"]
    assert config["GroupAdd"] == [str(os.getegid())]
    assert "environment" not in amd[1].docker_arguments()
    expected = {"ROCR_VISIBLE_DEVICES": "0,1", "HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}
    assert amd[1].environment() == expected


def test_a_remote_engines_devices_are_declared_not_detected(nvidia):
    assert choose(remote=True, environ={}, find=lambda: nvidia) == []
    (device,) = choose(["rocm:1:gfx942"], remote=True, environ={})
    arguments = device.docker_arguments()
    assert [item["PathOnHost"] for item in host_config(arguments)["Devices"]] == ["/dev/kfd", "/dev/dri"]
    assert arguments["environment"]["HIP_VISIBLE_DEVICES"] == "1"


@pytest.mark.parametrize(
    ("names", "environ", "indices"),
    [
        ([], {}, [0, 2, 3]),
        (["3", "cuda:0, 3"], {}, [3, 0]),
        (["gpu-aaaa"], {"GUIDECHECK_DEVICE": "2"}, [0]),
        ([], {"GUIDECHECK_DEVICE": "2", "CUDA_VISIBLE_DEVICES": "0"}, [2]),
        (["none"], {}, []),
        ([], {"CUDA_VISIBLE_DEVICES": ""}, []),
        ([], {"CUDA_VISIBLE_DEVICES": "GPU-bbbb3333,-1,0"}, [3]),
    ],
)
def test_a_shared_host_names_its_device(nvidia, names, environ, indices):
    assert [device.index for device in choose(names, environ=environ, find=lambda: nvidia)] == indices


def test_hip_counts_within_rocr(amd):
    environ = {"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}
    assert [device.arch for device in choose(environ=environ, find=lambda: amd)] == ["gfx1201"]


@pytest.mark.parametrize(
    ("name", "message"), [("1", "not here.*H100"), ("GPU-bbbb", "ambiguous"), ("cuda:0:gfx942", "not here")]
)
def test_a_wrong_name_is_an_error_and_not_another_device(nvidia, name, message):
    with pytest.raises(UsageError, match=message):
        choose([name], environ={}, find=lambda: nvidia)


def test_a_cell_gets_like_devices_or_a_reason(nvidia):
    assert matching(nvidia, "cuda") == ([nvidia[0], nvidia[2]], "")
    assert matching(nvidia, "cuda", "sm120") == ([nvidia[1]], "")
    assert matching([], "rocm", "gfx942") == ([], "no rocm gfx942 device to run on: found no GPU")
    assert "RTX 5090" in matching(nvidia, "cuda", "sm70")[1]
