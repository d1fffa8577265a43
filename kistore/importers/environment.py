"""Describe this machine as an ExecutionEnvironment, and a folder's git state.

The description leaves out whatever changes often or identifies a person or a host.
"""

import csv
import functools
import os
import platform
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..manifests.drafts import as_token, draft_manifest, vendor_of

# The environment variables that change how fast code runs. Those that select a device are left out,
# since the hardware already shows their effect.
_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "CUDA_LAUNCH_BLOCKING"),
    *("CUDA_MODULE_LOADING", "CUBLAS_WORKSPACE_CONFIG", "NVIDIA_TF32_OVERRIDE"),
    *("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "PYTORCH_CUDA_ALLOC_CONF", "TRITON_INTERPRET"),
    *("HIP_LAUNCH_BLOCKING", "HSA_OVERRIDE_GFX_VERSION"),
)
_FRAMEWORKS = {"torch": "pytorch", "jax": "jax", "tensorflow": "tensorflow"}
_LIBRARIES = ("triton", "cupy", "numba", "flashinfer", "flash_attn", "cutlass", "tilelang", "vllm")

_KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
_DRM = Path("/sys/class/drm")


def capture_environment() -> dict[str, Any]:
    """Return an ExecutionEnvironment manifest that describes this machine.

    It includes the versions of the frameworks that have been imported so far, and imports none.
    """
    gpu = _nvidia_gpu(os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("PATH"))
    if not gpu:
        visible = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
        gpu = _amd_gpu(visible)
    libraries = {"python": platform.python_version(), **_versions(_LIBRARIES)}
    software: dict[str, Any] = {"operatingSystem": _operating_system(), "libraries": libraries}
    settings: dict[str, Any] = {}
    if gpu:
        hardware = dict(gpu["hardware"])
        libraries["cpu"] = _cpu()[:100]
        software |= gpu["software"]
        settings |= gpu["settings"]
    else:
        architecture = as_token(platform.machine() or "unknown")
        hardware = {"vendor": vendor_of(_cpu()), "product": _cpu(), "architecture": architecture}
    for module, version in _versions(tuple(_FRAMEWORKS)).items():
        if "framework" in software:
            libraries[module] = version
        else:
            software["framework"] = {"name": _FRAMEWORKS[module], "version": version}
    cuda = _attribute(sys.modules.get("torch.version"), "cuda")
    if isinstance(cuda, str):
        software["cudaToolkit"] = cuda
    if variables := {name: os.environ[name][:200] for name in _VARIABLES if name in os.environ}:
        settings["environmentVariables"] = variables
    spec = {"hardware": hardware, "software": software}
    if settings:
        spec["settings"] = settings
    return draft_manifest("ExecutionEnvironment", hardware["product"], spec)


def git_state(folder: str | os.PathLike[str], files: Sequence[Path] = ()) -> dict[str, Any]:
    """Return a Candidate's `commit` and `dirty`, or {} unless the folder is in a git checkout.

    A repository that has no commit yet also gives {}.
    """
    status = ("--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no")
    lines = _output("git", "-C", os.fspath(folder), *status).splitlines()
    commit = next(
        (line[13:] for line in lines if re.fullmatch("# branch.oid [0-9a-f]{40}", line)), None
    )
    if not commit:
        return {}
    # An untracked file is not in the commit, so it makes the state dirty even in a clean tree.
    listing = (
        "--literal-pathspecs",
        "ls-files",
        "--error-unmatch",
        "--",
        *map(os.path.realpath, files),
    )
    untracked = bool(files) and not _output("git", "-C", os.fspath(folder), *listing)
    return {"commit": commit, "dirty": untracked or any(line[:1] != "#" for line in lines)}


def _attribute(module: object, name: str) -> object:
    """Return a module's attribute or None, without the lazy loading that `getattr` can trigger."""
    with suppress(AttributeError):
        return object.__getattribute__(module, "__dict__").get(name)
    return None


def _versions(modules: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of those of the modules that have been imported."""
    found = {name: _attribute(sys.modules.get(name), "__version__") for name in modules}
    return {name: str.__str__(v)[:100] for name, v in found.items() if isinstance(v, str)}


def _output(*command: str) -> str:
    """Return a command's standard output, or "" if it fails."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        return done.stdout.decode(errors="replace") if done.returncode == 0 else ""
    return ""


def _read_text(path: Path) -> str:
    """Return a file's text, or "" if it cannot be read."""
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


@functools.cache
def _cpu() -> str:
    """Return the CPU's model name."""
    listed = re.search(r"(?m)^model name\s*:(.+)", _read_text(Path("/proc/cpuinfo")))
    name = listed[1] if listed else ""
    if not name and sys.platform == "darwin":
        name = _output("sysctl", "-n", "machdep.cpu.brand_string")
    elif not name and (listed := re.search(r"(?m)^Model name:(.+)", _output("lscpu"))):
        name = listed[1]
    return " ".join(name.split())[:200] or f"unknown {platform.machine()} CPU"


@functools.cache
def _operating_system() -> str:
    """Return the system's name and version.

    The kernel's release and point updates are left out, since they would split groups every month.
    """
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        return f"{release['NAME']} {release.get('VERSION_ID', '')}".strip()[:200]
    return f"{platform.system()} {platform.mac_ver()[0].partition('.')[0]}".strip()


@functools.cache
def _nvidia_gpu(visible: str | None, _path: str | None) -> Mapping[str, Any] | None:
    """Return the hardware, software and settings of the first visible NVIDIA GPU, if any.

    Asking starts a process, so the answer is cached. `_path` serves only as part of the cache's
    key.
    """
    fields = "index,uuid,name,memory.total,driver_version,ecc.mode.current"
    for query in (f"{fields},compute_cap", fields):
        if listing := _output(
            "nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader,nounits"
        ):
            break
    else:
        if visible != "" and shutil.which("nvidia-smi"):
            reason = "nvidia-smi fails, so runs are recorded as if this machine had no NVIDIA GPU"
            warnings.warn(reason, RuntimeWarning, stacklevel=2)
    rows = [
        [*map(str.strip, row), ""][:7] for row in csv.reader(listing.splitlines()) if len(row) > 5
    ]
    wanted = "0" if visible is None else visible.partition(",")[0].strip()
    is_slice = wanted.startswith("MIG-")
    for index, uuid, name, mib, driver, ecc, capability in rows:
        if is_slice or wanted == index or (wanted.startswith("GPU-") and uuid.startswith(wanted)):
            known = re.fullmatch(r"[0-9]+\.[0-9]", capability)
            hardware: dict[str, Any] = {"vendor": "nvidia", "product": name[:200]}
            hardware["architecture"] = f"sm_{capability.replace('.', '')}" if known else "unknown"
            if is_slice:
                hardware["formFactor"] = "MIG slice"
            elif mib.isdigit() and int(mib):
                hardware["memoryBytes"] = int(mib) << 20
            settings = {"eccEnabled": ecc == "Enabled"} if ecc in ("Enabled", "Disabled") else {}
            return {
                "hardware": hardware,
                "software": {"driver": driver[:100]},
                "settings": settings,
            }
    return None


@functools.cache
def _amd_gpu(visible: str | None) -> Mapping[str, Any] | None:
    """Return the hardware, software and settings of the first visible AMD GPU, if any."""
    nodes = sorted(_KFD_NODES.glob("*"), key=lambda node: node.name.zfill(9))
    listed = (
        dict(re.findall(r"(?m)^(\w+) ([0-9]+)$", _read_text(n / "properties"))) for n in nodes
    )
    gpus = [each for each in listed if int(each.get("gfx_target_version", 0))]
    first = (visible or "0").partition(",")[0]
    if not (first.isdigit() and int(first) < len(gpus)):
        return None
    gpu = gpus[int(first)]
    version = int(gpu["gfx_target_version"])
    architecture = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    name = _read_text(_DRM / f"renderD{gpu.get('drm_render_minor')}/device/product_name").strip()
    product = name[:200] or f"AMD {architecture}, device {int(gpu.get('device_id', 0)):04x}"
    driver = _read_text(Path("/sys/module/amdgpu/version")).strip()[:100]
    hardware = {"vendor": "amd", "product": product, "architecture": architecture}
    return {"hardware": hardware, "software": {"driver": driver} if driver else {}, "settings": {}}
