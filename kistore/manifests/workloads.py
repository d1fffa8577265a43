"""The kinds that describe what is computed: OperationSpec, WorkloadCase and WorkloadSuite."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from .fields import (
    ArtifactRef,
    AxisExpression,
    Count,
    Digest,
    Integer,
    Natural,
    NonNegative,
    Ratio,
    RuleError,
    Slug,
    Strict,
    Text200,
    Text500,
    Text2000,
    Token,
    canonicalize_number_values,
    canonicalize_numbers,
)


class Axis(Strict):
    role: Literal["variable", "constant", "derived"]
    type: Literal["integer"]
    value: Integer | UnsetType = UNSET
    minimum: Integer | UnsetType = UNSET
    maximum: Integer | UnsetType = UNSET
    expression: AxisExpression | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.role == "constant" and self.value is UNSET:
            raise RuleError("a constant axis needs `value`")
        if self.role == "derived" and self.expression is UNSET:
            raise RuleError("a derived axis needs `expression`")


class TensorType(Strict):
    shape: Annotated[list[Natural | Token], Meta(min_length=1)]
    dtype: Token
    layout: Literal["row_major", "col_major", "contiguous", "strided"] | UnsetType = UNSET


class ScalarType(Strict):
    dtype: Token


class Argument(Strict):
    name: Token
    tensor: TensorType | UnsetType = UNSET
    scalar: ScalarType | UnsetType = UNSET

    def __post_init__(self) -> None:
        if (self.tensor is UNSET) == (self.scalar is UNSET):
            raise RuleError("an argument needs exactly one of `tensor` and `scalar`")


class Semantics(Strict):
    mutation: Literal["none", "in_place", "destination"]
    determinism: Literal["deterministic", "nondeterministic", "unspecified"]
    expression: Text2000 | UnsetType = UNSET


class ReferenceCode(Strict):
    language: Token
    artifact: ArtifactRef | UnsetType = UNSET


class OperationSpec(Strict):
    family: Slug
    axes: dict[Token, Axis]
    inputs: Annotated[list[Argument], Meta(min_length=1)]
    outputs: Annotated[list[Argument], Meta(min_length=1)]
    semantics: Semantics
    reference: ReferenceCode | UnsetType = UNSET


class TensorData(Strict):
    generator: Token
    seed: Natural | UnsetType = UNSET
    parameters: dict[Token, float] | UnsetType = UNSET
    artifact: ArtifactRef | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_number_values(self.parameters)


class Tensor(Strict):
    shape: Annotated[list[Natural], Meta(min_length=1)]
    dtype: Token
    strides: list[Integer] | UnsetType = UNSET
    alignment_bytes: Count | UnsetType = UNSET
    data: TensorData | UnsetType = UNSET


class Scalar(Strict):
    dtype: Token
    value: float

    def __post_init__(self) -> None:
        canonicalize_numbers(self, "value")


class Tolerances(Strict):
    comparator: Token
    max_absolute_error: NonNegative | UnsetType = UNSET
    max_relative_error: NonNegative | UnsetType = UNSET
    required_matched_ratio: Ratio | UnsetType = UNSET
    nan_policy: Literal["reject", "exact_match", "ignore"] | UnsetType = UNSET
    infinity_policy: Literal["reject", "exact_match", "ignore"] | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_numbers(
            self, "max_absolute_error", "max_relative_error", "required_matched_ratio"
        )


class WorkloadCase(Strict):
    operation_spec_digest: Digest
    axes: dict[Token, Integer]
    tensors: dict[Token, Tensor]
    correctness: Tolerances
    scalars: dict[Token, Scalar] | UnsetType = UNSET


class SuiteCase(Strict):
    external_id: Text200
    axes: dict[Token, Integer]


class SuiteCorrectness(Strict):
    comparator: Token
    description: Text500 | UnsetType = UNSET


class Aggregation(Strict):
    metric: Token
    statistic: Token


class WorkloadSuite(Strict):
    operation_spec_digest: Digest
    cases: Annotated[list[SuiteCase], Meta(min_length=1)]
    correctness: SuiteCorrectness
    aggregation: Aggregation


Workload = WorkloadCase | WorkloadSuite
