"""Describes the GPU that a program in this environment would use first."""

import csv
import functools
import os
import re
import shutil
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..late import is_installed, lazy_module
from .probes import output_of, text_of

_KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
_DRM = Path("/sys/class/drm")
_MIG_PROFILE = r"MIG +([0-9][0-9a-z.+-]*)"


class _NvidiaGpu(NamedTuple):
    """One GPU, in the words of `nvidia-smi`. `slices` has each MIG device's profile, by UUID."""

    number: str
    uuid: str
    name: str
    mebibytes: str
    driver: str
    ecc: str
    capability: str
    slices: dict[str, str]


def visible_gpu() -> Mapping[str, Any] | None:
    """Return the hardware, software and settings of the first visible GPU, if there is one."""
    cuda = os.environ.get("CUDA_VISIBLE_DEVICES")
    return _nvidia_gpu(cuda, os.environ.get("PATH")) or _amd_gpu(
        os.environ.get("ROCR_VISIBLE_DEVICES"), os.environ.get("HIP_VISIBLE_DEVICES") or cuda
    )


@functools.cache
def _nvidia_gpu(visible: str | None, _path: str | None) -> Mapping[str, Any] | None:
    """Describe the first visible NVIDIA GPU or MIG slice.

    Asking is slow, so the answer is cached. `_path` serves only as part of the cache's key.
    """
    if visible == "":
        return None
    gpus = _ask_nvml() or _ask_nvidia_smi()
    wanted = None if visible is None else visible.partition(",")[0].strip()
    if wanted is None:
        # Where slices exist, CUDA offers those and no whole GPU.
        gpu = next((each for each in gpus if each.slices), gpus[0] if gpus else None)
    else:
        gpu = next((each for each in gpus if _is_named(each, wanted)), None)
    if gpu is None:
        if gpus and wanted and wanted.startswith("MIG-"):
            reason = "the driver does not list the MIG device that CUDA_VISIBLE_DEVICES names"
            warnings.warn(f"{reason}, so runs are recorded without a GPU", RuntimeWarning, 2)
        return None
    known = re.fullmatch(r"[0-9]+\.[0-9]", gpu.capability)
    hardware: dict[str, Any] = {"vendor": "nvidia", "product": gpu.name[:200]}
    hardware["architecture"] = f"sm_{gpu.capability.replace('.', '')}" if known else "unknown"
    if gpu.slices:
        named = (each for uuid, each in gpu.slices.items() if uuid.startswith(wanted or ""))
        profile = next(named, None) or next(iter(gpu.slices.values()))
        hardware |= {"product": f"{gpu.name[:160]} MIG {profile}", "formFactor": "MIG slice"}
    elif gpu.mebibytes.isdigit() and int(gpu.mebibytes):
        hardware["memoryBytes"] = int(gpu.mebibytes) << 20
    settings = {"eccEnabled": gpu.ecc == "Enabled"} if gpu.ecc in ("Enabled", "Disabled") else {}
    return {"hardware": hardware, "software": {"driver": gpu.driver[:100]}, "settings": settings}


def _is_named(gpu: _NvidiaGpu, wanted: str) -> bool:
    """Whether an item of CUDA_VISIBLE_DEVICES names a GPU or one of its slices."""
    if wanted.startswith("MIG-"):
        return any(uuid.startswith(wanted) for uuid in gpu.slices)
    return wanted == gpu.number or (wanted.startswith("GPU-") and gpu.uuid.startswith(wanted))


def _ask_nvml() -> list[_NvidiaGpu]:
    """List the GPUs through NVIDIA's own library, if it is installed and finds a driver."""
    if not is_installed("pynvml"):
        return []
    nvml = lazy_module("pynvml")
    with suppress(nvml.NVMLError):
        nvml.nvmlInit()
        try:
            return [_nvml_gpu(nvml, number) for number in range(nvml.nvmlDeviceGetCount())]
        finally:
            nvml.nvmlShutdown()
    return []


def _nvml_gpu(nvml: Any, number: int) -> _NvidiaGpu:
    def ask(question: str, *arguments: object) -> Any:
        """Return the answer, or None where the device has no such feature."""
        with suppress(nvml.NVMLError):
            answer = getattr(nvml, f"nvmlDeviceGet{question}")(*arguments)
            return os.fsdecode(answer) if isinstance(answer, bytes) else answer
        return None

    device = nvml.nvmlDeviceGetHandleByIndex(number)
    uuid = ask("UUID", device) or ""
    slices: dict[str, str] = {}
    for place in range(ask("MaxMigDeviceCount", device) or 0):
        part = ask("MigDeviceHandleByIndex", device, place)
        if part and (profile := re.search(_MIG_PROFILE, ask("Name", part) or "")):
            # CUDA also takes the name that drivers before 470 gave a slice.
            ids = f"{ask('GpuInstanceId', part)}/{ask('ComputeInstanceId', part)}"
            slices |= dict.fromkeys((ask("UUID", part) or "", f"MIG-{uuid}/{ids}"), profile[1])
    memory, ecc = ask("MemoryInfo", device), ask("EccMode", device)
    return _NvidiaGpu(
        str(number),
        uuid,
        os.fsdecode(nvml.nvmlDeviceGetName(device)),
        str(memory.total >> 20) if memory else "",
        os.fsdecode(nvml.nvmlSystemGetDriverVersion()),
        ("Enabled" if ecc[0] else "Disabled") if ecc else "",
        ".".join(map(str, ask("CudaComputeCapability", device) or ())),
        slices,
    )


def _ask_nvidia_smi() -> list[_NvidiaGpu]:
    fields = "index,uuid,name,memory.total,driver_version,ecc.mode.current"
    # Older drivers refuse the whole query if it asks for the compute capability.
    for query in (f"{fields},compute_cap", fields):
        form = "--format=csv,noheader,nounits"
        if listing := output_of("nvidia-smi", f"--query-gpu={query}", form):
            break
    else:
        if shutil.which("nvidia-smi"):
            reason = "nvidia-smi fails, so runs are recorded as if this machine had no NVIDIA GPU"
            warnings.warn(reason, RuntimeWarning, stacklevel=2)
        return []
    slices: dict[str, dict[str, str]] = {}
    for block in re.split(r"(?m)^(?=GPU [0-9]+:)", output_of("nvidia-smi", "-L")):
        if parent := re.search(r"\(UUID: (GPU-[^)]+)\)", block):
            listed = re.findall(_MIG_PROFILE + r" +Device +[0-9]+: \(UUID: ([^)]+)\)", block)
            slices[parent[1]] = {uuid: profile for profile, uuid in listed}
    rows = ([*map(str.strip, row), ""] for row in csv.reader(listing.splitlines()) if len(row) > 5)
    return [_NvidiaGpu._make([*row[:7], slices.get(row[1], {})]) for row in rows]


@functools.cache
def _amd_gpu(runtime_sees: str | None, hip_sees: str | None) -> Mapping[str, Any] | None:
    """Describe the first visible AMD GPU. HIP chooses among those that the runtime shows it."""
    nodes = sorted(_KFD_NODES.glob("*"), key=lambda node: node.name.zfill(9))
    listed = (dict(re.findall(r"(?m)^(\w+) ([0-9]+)$", text_of(n / "properties"))) for n in nodes)
    gpus = [each for each in listed if int(each.get("gfx_target_version", 0))]
    # An empty list hides all GPUs from the runtime, but means no choice to HIP.
    for chosen in (runtime_sees, hip_sees or None):
        gpus = gpus if chosen is None else _chosen_amd_gpus(gpus, chosen)
    if not gpus:
        return None
    gpu = gpus[0]
    version = int(gpu["gfx_target_version"])
    architecture = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    name = text_of(_DRM / f"renderD{gpu.get('drm_render_minor')}/device/product_name").strip()
    product = name[:200] or f"AMD {architecture}, device {int(gpu.get('device_id', 0)):04x}"
    driver = text_of(Path("/sys/module/amdgpu/version")).strip()[:100]
    hardware = {"vendor": "amd", "product": product, "architecture": architecture}
    return {"hardware": hardware, "software": {"driver": driver} if driver else {}, "settings": {}}


def _chosen_amd_gpus(gpus: list[dict[str, str]], chosen: str) -> list[dict[str, str]]:
    """Return the GPUs that a list of numbers and UUIDs names, up to its first wrong item."""
    uuids = [f"gpu-{int(gpu.get('unique_id', 0)):016x}" for gpu in gpus]
    numbers: list[int] = []
    for item in (each.strip().lower() for each in chosen.split(",")):
        if item.isdecimal():
            fitting = [n for n in range(len(gpus)) if n == int(item)]
        else:
            fitting = [n for n, uuid in enumerate(uuids) if len(item) > 4 and uuid.startswith(item)]
        if len(fitting) != 1 or fitting[0] in numbers:
            break
        numbers += fitting
    return [gpus[number] for number in numbers]
