"""Capturing the environment."""

import getpass
import json
import os
import socket
import subprocess
import sys
import types
from pathlib import Path

import pytest

import kistore
from kistore.importers import environment

from ..support.build import digest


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


def test_capture_finds_an_amd_gpu(monkeypatch):
    for number, version in enumerate((0, 90010)):
        Path(f"nodes/{number}").mkdir(parents=True)
        Path(f"nodes/{number}/properties").write_text(f"gfx_target_version {version}\n")
    monkeypatch.setattr(environment, "_KFD_NODES", Path("nodes"))
    assert environment._amd_gpu.__wrapped__(None)["hardware"]["architecture"] == "gfx90a"
