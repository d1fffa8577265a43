"""Describe this machine as an ExecutionEnvironment.

The description leaves out whatever changes often or identifies a person or a host.
"""

import functools
import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..manifests.drafts import as_token, draft_manifest, vendor_of
from .gpus import visible_gpu
from .probes import output_of, text_of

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


def capture_environment() -> dict[str, Any]:
    """Return an ExecutionEnvironment manifest that describes this machine.

    It includes the versions of the frameworks that have been imported so far, and imports none.
    """
    gpu = visible_gpu()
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


def _attribute(module: object, name: str) -> object:
    """Return a module's attribute or None, without the lazy loading that `getattr` can trigger."""
    with suppress(AttributeError):
        return object.__getattribute__(module, "__dict__").get(name)
    return None


def _versions(modules: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of those of the modules that have been imported."""
    found = {name: _attribute(sys.modules.get(name), "__version__") for name in modules}
    return {name: str.__str__(v)[:100] for name, v in found.items() if isinstance(v, str)}


@functools.cache
def _cpu() -> str:
    """Return the CPU's model name."""
    listed = re.search(r"(?m)^model name\s*:(.+)", text_of(Path("/proc/cpuinfo")))
    name = listed[1] if listed else ""
    if not name and sys.platform == "darwin":
        name = output_of("sysctl", "-n", "machdep.cpu.brand_string")
    elif not name and (listed := re.search(r"(?m)^Model name:(.+)", output_of("lscpu"))):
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
