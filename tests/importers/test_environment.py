"""Capturing the environment."""

import getpass
import json
import os
import socket
import subprocess
import sys
import types
from pathlib import Path

import pynvml
import pytest

import kistore
from kistore.importers import gpus

from ..support.build import digest


@pytest.fixture(autouse=True)
def _no_real_driver(monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", fail)


def test_capture_is_stable_private_and_imports_nothing(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    program = "import json, kistore; print(json.dumps(kistore.capture_environment()))"
    text = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert json.loads(text) == kistore.capture_environment()
    words = set(text.replace('"', " ").split())
    assert not {"hunter2", getpass.getuser(), socket.gethostname()} & words
    assert json.loads(text)["spec"]["settings"]["environmentVariables"]["OMP_NUM_THREADS"] == "4"
    for name, values in {
        "torch": {"__version__": "2.9"},
        "torch.version": {"cuda": "13.0"},
    }.items():
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(**values))
    software = kistore.capture_environment()["spec"]["software"]
    assert (software["framework"], software["cudaToolkit"]) == (
        {"name": "pytorch", "version": "2.9"},
        "13.0",
    )


@pytest.mark.parametrize(
    ("visible", "product"),
    [(None, "NVIDIA H100"), ("1,0", "NVIDIA B200"), ("GPU-bb", "NVIDIA B200"), ("", None)],
)
def test_capture_finds_the_visible_nvidia_gpu(monkeypatch, tmp_path, visible, product):
    Path("nvidia-smi").write_text(
        "#!/bin/sh\necho '0, GPU-aa11, NVIDIA H100, 81559, 580.65, Enabled, 9.0'\n"
        "echo '1, GPU-bb22, NVIDIA B200, [N/A], 580.65, [N/A], 10.0'\n"
    )
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = kistore.capture_environment()
    hardware = found["spec"]["hardware"]
    assert {"sm_90": "NVIDIA H100", "sm_100": "NVIDIA B200"}.get(
        hardware["architecture"]
    ) == product
    assert (kistore.digest(found), "GPU-" in json.dumps(found)) == (digest(found), False)


LISTING = """GPU 0: NVIDIA H100 (UUID: GPU-aa11)
GPU 1: NVIDIA A100 (UUID: GPU-bb22)
  MIG 3g.20gb     Device  0: (UUID: MIG-c1)
  MIG 1g.5gb      Device  1: (UUID: MIG-c2)
  MIG 1g.5gb      Device  2: (UUID: MIG-c3)
"""
SLICES = {"MIG-c1": "3g.20gb", "MIG-c2": "1g.5gb", "MIG-c3": "1g.5gb"}


def imitate_nvml(monkeypatch):
    """The same machine as NVIDIA's library has it. The module is the real one, without a driver."""
    devices = {
        "GPU-aa11": ("NVIDIA H100", (9, 0), []),
        "GPU-bb22": ("NVIDIA A100", (8, 0), list(SLICES)),
    }

    def slice_of(device, place):
        if place >= len(devices[device][2]):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return devices[device][2][place]

    answers = {
        "Count": lambda: 2,
        "HandleByIndex": list(devices).__getitem__,
        "UUID": str,
        "Name": lambda d: f"NVIDIA A100 MIG {SLICES[d]}" if d in SLICES else devices[d][0],
        "MaxMigDeviceCount": lambda _: 7,
        "MigDeviceHandleByIndex": slice_of,
        "GpuInstanceId": lambda part: part[-1],
        "ComputeInstanceId": lambda _: 0,
        "MemoryInfo": lambda _: types.SimpleNamespace(total=81559 << 20),
        "EccMode": lambda _: [1, 1],
        "CudaComputeCapability": lambda device: devices[device][1],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", answer)
    monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: b"580.65")
    for name in ("nvmlInit", "nvmlShutdown"):
        monkeypatch.setattr(pynvml, name, lambda: None)


@pytest.mark.parametrize(
    ("visible", "product"),
    [
        ("0", "NVIDIA H100"),
        ("MIG-c1", "NVIDIA A100 MIG 3g.20gb"),
        ("MIG-c2", "NVIDIA A100 MIG 1g.5gb"),
        ("MIG-c3,MIG-c1", "NVIDIA A100 MIG 1g.5gb"),
        (None, "NVIDIA A100 MIG 3g.20gb"),
    ],
)
def test_a_slice_is_named_by_its_own_gpu_and_profile(monkeypatch, tmp_path, visible, product):
    Path("nvidia-smi").write_text(
        f"#!/bin/sh\n[ $1 = -L ] && exec echo '{LISTING}'\n"
        "echo '0, GPU-aa11, NVIDIA H100, 81559, 580.65, Enabled, 9.0'\n"
        "echo '1, GPU-bb22, NVIDIA A100, 81559, 580.65, Enabled, 8.0'\n"
    )
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    by_program = gpus._nvidia_gpu.__wrapped__(visible, None)
    assert by_program["hardware"]["product"] == product
    with pytest.warns(RuntimeWarning, match="does not list"):
        assert gpus._nvidia_gpu.__wrapped__("MIG-zz", None) is None
    Path("nvidia-smi").unlink()
    imitate_nvml(monkeypatch)
    assert gpus._nvidia_gpu.__wrapped__(visible, None) == by_program


@pytest.mark.parametrize(
    ("variables", "architecture"),
    [
        ({}, "gfx90a"),
        ({"ROCR": "GPU-00000000000000b2"}, "gfx942"),
        ({"ROCR": "2,1", "HIP": "1"}, "gfx942"),
        ({"ROCR": "GPU-00000000000000C3,0", "CUDA": "0"}, "gfx950"),
        ({"HIP": "2", "CUDA": "1"}, "gfx950"),
        ({"HIP": "", "CUDA": "1"}, "gfx942"),
        ({"ROCR": "1", "HIP": "1"}, None),
        ({"ROCR": "GPU-00"}, None),
        ({"ROCR": ""}, None),
    ],
)
def test_capture_finds_the_visible_amd_gpu(monkeypatch, variables, architecture):
    for number, (version, ident) in enumerate(
        [(0, 0), (90010, 0xA1), (90402, 0xB2), (90500, 0xC3)]
    ):
        Path(f"nodes/{number}").mkdir(parents=True)
        properties = f"gfx_target_version {version}\nunique_id {ident}\n"
        Path(f"nodes/{number}/properties").write_text(properties)
    monkeypatch.setattr(gpus, "_KFD_NODES", Path("nodes"))
    monkeypatch.setattr(gpus, "_amd_gpu", gpus._amd_gpu.__wrapped__)
    monkeypatch.setattr(gpus, "_nvidia_gpu", lambda *_: None)
    for name in ("ROCR", "HIP", "CUDA"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    found = gpus.visible_gpu()
    assert (found and found["hardware"]["architecture"]) == architecture
