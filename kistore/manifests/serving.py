"""The kinds that describe model serving: model, stack, configuration, workload and run."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from .fields import (
    Commit,
    Count,
    Digest,
    Instant,
    Measurement,
    Positive,
    Slug,
    Strict,
    Text100,
    Text120,
    Text200,
    Text500,
    Text2000,
    Token,
    canonicalize_number_values,
    canonicalize_numbers,
    check_calendar,
    check_url,
)


class ModelRepository(Strict):
    host: Literal["huggingface", "github", "other"]
    id: Text200
    revision: Text100 | UnsetType = UNSET


class Tokenizer(Strict):
    name: Text200 | UnsetType = UNSET
    revision: Text100 | UnsetType = UNSET
    digest: Digest | UnsetType = UNSET


class ModelRevision(Strict):
    model: Text200
    repository: ModelRepository | UnsetType = UNSET
    tokenizer: Tokenizer | UnsetType = UNSET
    architecture: Text100 | UnsetType = UNSET
    parameter_count: Count | UnsetType = UNSET
    context_length: Count | UnsetType = UNSET
    modality: Token | UnsetType = UNSET
    license: Text200 | UnsetType = UNSET


class StackProject(Strict):
    name: Text200
    repository: Text2000 | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_url(self.repository, "repository")


class StackVersion(Strict):
    version: Text120 | UnsetType = UNSET
    commit: Commit | UnsetType = UNSET
    container_digest: Digest | UnsetType = UNSET


class ServingStackRevision(Strict):
    project: StackProject
    revision: StackVersion
    backends: Annotated[list[Token], Meta(max_length=8)] | UnsetType = UNSET
    api_protocol: Token | UnsetType = UNSET
    license: Text200 | UnsetType = UNSET


class Parallelism(Strict):
    tensor: Count | UnsetType = UNSET
    pipeline: Count | UnsetType = UNSET
    data: Count | UnsetType = UNSET
    expert: Count | UnsetType = UNSET
    context: Count | UnsetType = UNSET


class KvCache(Strict):
    dtype: Token | UnsetType = UNSET
    capacity_tokens: Count | UnsetType = UNSET


class ServingLimits(Strict):
    max_sequence_length: Count | UnsetType = UNSET
    max_batch_size: Count | UnsetType = UNSET
    max_num_tokens: Count | UnsetType = UNSET


class Speculation(Strict):
    method: Token
    draft_model: Text200 | UnsetType = UNSET


class ServingConfiguration(Strict):
    stack_digest: Digest
    dtype: Token | UnsetType = UNSET
    quantization: Token | UnsetType = UNSET
    parallelism: Parallelism | UnsetType = UNSET
    attention_backend: Token | UnsetType = UNSET
    kv_cache: KvCache | UnsetType = UNSET
    limits: ServingLimits | UnsetType = UNSET
    speculative: Speculation | UnsetType = UNSET
    options: dict[Token, Text500] | UnsetType = UNSET


class Dataset(Strict):
    name: Text200
    digest: Digest | UnsetType = UNSET


class TokenDistribution(Strict):
    distribution: Token
    mean: Positive | UnsetType = UNSET
    maximum: Count | UnsetType = UNSET
    artifact_digest: Digest | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_numbers(self, "mean")


class TokenCounts(Strict):
    prompt: TokenDistribution | UnsetType = UNSET
    output: TokenDistribution | UnsetType = UNSET


class ServiceBound(Strict):
    metric: Token
    statistic: Token
    operator: Literal["<=", "<"]
    value: Positive
    unit: Token

    def __post_init__(self) -> None:
        canonicalize_numbers(self, "value")


class Sampling(Strict):
    temperature: float | UnsetType = UNSET
    seeded: bool | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_numbers(self, "temperature")


class ServingWorkload(Strict):
    streaming: bool
    load_generation: Literal["open_loop", "closed_loop", "offline"]
    dataset: Dataset | UnsetType = UNSET
    tokens: TokenCounts | UnsetType = UNSET
    arrival: Token | UnsetType = UNSET
    request_rate_per_second: Positive | UnsetType = UNSET
    slo: Annotated[list[ServiceBound], Meta(max_length=8)] | UnsetType = UNSET
    sampling: Sampling | UnsetType = UNSET
    duration_seconds: Count | UnsetType = UNSET
    request_count: Count | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_numbers(self, "request_rate_per_second")


class Topology(Strict):
    accelerator_model: Text200
    accelerators_per_node: Count
    node_count: Count
    accelerator_vendor: Token | UnsetType = UNSET
    interconnect: Text200 | UnsetType = UNSET


class ServingHarness(Strict):
    name: Token
    version: Text100


class ServingSourceNative(Strict):
    source: Slug
    benchmark: Text200
    scenario: Token
    division: Token
    category: Token
    external_id: Text500
    metrics: dict[Token, float | Text500] | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_number_values(self.metrics)


class ServingRun(Strict):
    model_digest: Digest
    configuration_digest: Digest
    workload_digest: Digest
    topology: Topology
    harness: ServingHarness
    quality_policy: Token
    status: Literal["valid", "invalid", "incomplete_evidence"]
    measurements: Annotated[list[Measurement], Meta(min_length=1, max_length=64)]
    observed_at: Instant
    placement: Token | UnsetType = UNSET
    source_native: ServingSourceNative | UnsetType = UNSET
    caveats: Annotated[list[Text500], Meta(max_length=16)] | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_calendar(self.observed_at, "observedAt")
