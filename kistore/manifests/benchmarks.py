"""The kinds that describe a measurement: its protocol, its environment and the run itself."""

from msgspec import UNSET, UnsetType

from ..results import Status as Status
from .fields import (
    ArtifactRef,
    Commit,
    Count,
    Digest,
    Duration,
    Instant,
    Measurement,
    Natural,
    NonNegative,
    Positive,
    Ratio,
    RuleError,
    Slug,
    Strict,
    Text100,
    Text200,
    Text500,
    Text1000,
    Text2000,
    Token,
    canonicalize_number_values,
    canonicalize_numbers,
    check_calendar,
    check_url,
)


class Harness(Strict):
    name: Text200
    version: Text100 | UnsetType = UNSET
    repository: Text2000 | UnsetType = UNSET
    commit: Commit | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_url(self.repository, "repository")


class Method(Strict):
    timer: Token
    primary_statistic: Token
    synchronization: Token | UnsetType = UNSET
    compile_included: bool | UnsetType = UNSET
    setup_included: bool | UnsetType = UNSET
    warmup_iterations: Natural | UnsetType = UNSET
    warmup_duration: Duration | UnsetType = UNSET
    measured_iterations: Count | UnsetType = UNSET
    samples: Count | UnsetType = UNSET
    input_regeneration: Token | UnsetType = UNSET
    outlier_policy: Text500 | UnsetType = UNSET


class CorrectnessCheck(Strict):
    reference: Text500
    comparator: Token


class DevicePolicy(Strict):
    clocks_locked: bool | UnsetType = UNSET
    power_limit_watts: Positive | UnsetType = UNSET
    persistence_mode: bool | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_numbers(self, "power_limit_watts")


class Comparability(Strict):
    family: Token
    notes: Text1000 | UnsetType = UNSET


class BenchmarkProtocol(Strict):
    harness: Harness
    measurement: Method
    correctness: CorrectnessCheck | UnsetType = UNSET
    device_policy: DevicePolicy | UnsetType = UNSET
    comparability: Comparability | UnsetType = UNSET


class Hardware(Strict):
    vendor: Token
    product: Text200
    architecture: Token
    form_factor: Text100 | UnsetType = UNSET
    memory_bytes: Count | UnsetType = UNSET
    count: Count | UnsetType = UNSET
    interconnect: Text200 | UnsetType = UNSET


class Framework(Strict):
    name: Token
    version: Text100


class Software(Strict):
    operating_system: Text200 | UnsetType = UNSET
    kernel: Text200 | UnsetType = UNSET
    driver: Text100 | UnsetType = UNSET
    cuda_toolkit: Text100 | UnsetType = UNSET
    compiler: Text200 | UnsetType = UNSET
    framework: Framework | UnsetType = UNSET
    libraries: dict[Token, Text100] | UnsetType = UNSET


class Settings(DevicePolicy):
    ecc_enabled: bool | UnsetType = UNSET
    environment_variables: dict[Text200, Text500] | UnsetType = UNSET


class ExecutionEnvironment(Strict):
    hardware: Hardware
    software: Software
    settings: Settings | UnsetType = UNSET
    image_digest: Digest | UnsetType = UNSET


class CorrectnessResult(Strict):
    comparator: Token
    maximum_absolute_error: NonNegative | UnsetType = UNSET
    maximum_relative_error: NonNegative | UnsetType = UNSET
    matched_ratio: Ratio | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_numbers(
            self, "maximum_absolute_error", "maximum_relative_error", "matched_ratio"
        )


class Latency(Strict):
    median: Duration | UnsetType = UNSET
    mean: Duration | UnsetType = UNSET
    p05: Duration | UnsetType = UNSET
    p95: Duration | UnsetType = UNSET
    minimum: Duration | UnsetType = UNSET
    maximum: Duration | UnsetType = UNSET
    mad: Duration | UnsetType = UNSET
    confidence95: tuple[Duration, Duration] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.median is UNSET and self.mean is UNSET:
            raise RuleError("needs `median` or `mean`")


class Timing(Strict):
    primary_statistic: Token
    latency_ns: Latency
    samples: Count | UnsetType = UNSET
    raw_samples: ArtifactRef | UnsetType = UNSET


class SourceNative(Strict):
    source: Slug
    benchmark: Text200 | UnsetType = UNSET
    external_id: Text500 | UnsetType = UNSET
    metrics: dict[Token, float] | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_number_values(self.metrics)


class HarnessRevision(Strict):
    repository: Text2000
    commit: Commit

    def __post_init__(self) -> None:
        check_url(self.repository, "repository")


class Evidence(Strict):
    logs: ArtifactRef | UnsetType = UNSET
    raw_samples: ArtifactRef | UnsetType = UNSET
    harness: HarnessRevision | UnsetType = UNSET


class BenchmarkRun(Strict):
    implementation_digest: Digest
    workload_digest: Digest
    protocol_digest: Digest
    environment_digest: Digest
    status: Status
    observed_at: Instant
    correctness: CorrectnessResult | UnsetType = UNSET
    timing: Timing | UnsetType = UNSET
    measurements: list[Measurement] | UnsetType = UNSET
    source_native: SourceNative | UnsetType = UNSET
    evidence: Evidence | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_calendar(self.observed_at, "observedAt")
