"""Convert the definitions and workloads of traces to manifests, as KernelIndex does.

Any difference changes a digest, and takes a run out of its published group. So the two differ only
where KernelIndex would merge different workloads.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any

import msgspec

from ...errors import InputError, quoted
from ...manifests.drafts import (
    as_slug,
    as_token,
    make_manifest,
    non_empty,
    shortened,
)
from ...manifests.manifest import Labelled
from ...policy.facets import value_text
from ..runs import digest_text, with_alias, with_label

COMPARATOR = "sol_execbench_eval"

_DTYPES = {
    "bfloat16": "bf16",
    "float16": "fp16",
    "half": "fp16",
    "float32": "fp32",
    "float": "fp32",
}
_DTYPES |= {"float64": "fp64", "double": "fp64", "float8_e4m3fn": "fp8_e4m3"}
_DTYPES |= {"float8_e4m3": "fp8_e4m3", "float8_e5m2": "fp8_e5m2", "float4_e2m1": "fp4_e2m1"}
_NON_FAMILY_TAGS = ("L1", "L2", "Quant", "FlashInfer-Bench")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_SIGNS = {ast.UAdd: 1, ast.USub: -1}
# Axes that are products or powers of earlier ones would otherwise grow without end.
_MOST_BITS = 128


class _Axis(msgspec.Struct):
    type: str
    value: int | None = None
    expression: str | None = None


class _Argument(msgspec.Struct):
    dtype: str
    shape: list[int | str] | None = None

    @property
    def manifest_dtype(self) -> str:
        return _DTYPES.get(self.dtype.lower()) or as_token(self.dtype)

    @property
    def dimensions(self) -> list[int | str]:
        texts = (str(each).lower() for each in self.shape or ())
        return [
            int(each) if each.isascii() and each.isdigit() and len(each) < 20 else each
            for each in texts
        ]


class Definition(msgspec.Struct):
    """A trace's description of an operation."""

    name: str
    axes: dict[str, _Axis]
    inputs: dict[str, _Argument]
    outputs: dict[str, _Argument]
    op_type: str | None = None
    tags: list[str] | None = None
    description: str | None = None
    reference: str | None = None


class _Input(msgspec.Struct):
    type: str
    value: Any = None
    path: str | None = None
    tensor_key: str | None = None


class _Tolerance(msgspec.Struct):
    max_atol: float | None = None
    max_rtol: float | None = None


class Workload(msgspec.Struct):
    """The axes and inputs with which a trace ran its definition."""

    axes: dict[str, int]
    inputs: dict[str, _Input] = {}
    tolerance: _Tolerance | None = None


def operation_of(definition: Definition) -> Labelled:
    """Return the OperationSpec for a definition."""
    tags = definition.tags or []
    families = (tag for tag in tags if tag not in _NON_FAMILY_TAGS and not tag.startswith("model:"))
    spec = {
        "family": as_slug(definition.op_type or next(families, "uncategorized")),
        "axes": {name.lower(): _axis(axis) for name, axis in definition.axes.items()},
        "inputs": [_argument(*each) for each in definition.inputs.items()],
        "outputs": [_argument(*each) for each in definition.outputs.items()],
        "semantics": {"mutation": "none", "determinism": "unspecified"},
        **non_empty(reference=definition.reference and {"language": "python"}),
    }
    description = shortened(definition.description or "", 2000)
    found = make_manifest("OperationSpec", definition.name, spec, description=description)
    return with_label(with_alias(found, definition.name), tags=tags)


def _axis(axis: _Axis) -> dict[str, Any]:
    if axis.type == "const":
        return {"type": "integer", "role": "constant", "value": axis.value}
    if axis.type == "expr":
        return {"type": "integer", "role": "derived", "expression": (axis.expression or "").lower()}
    if axis.type != "var":
        raise InputError(f"unknown type of axis {quoted(axis.type)}", hint="use const, var or expr")
    return {"type": "integer", "role": "variable"}


def _argument(name: str, argument: _Argument) -> dict[str, Any]:
    if not argument.shape:
        return {"name": as_token(name), "scalar": {"dtype": argument.manifest_dtype}}
    return {
        "name": as_token(name),
        "tensor": {"shape": argument.dimensions, "dtype": argument.manifest_dtype},
    }


def workload_of(definition: Definition, operation: Labelled, workload: Workload) -> Labelled:
    """Return the WorkloadCase for a workload, with every tensor's shape worked out."""
    own = {name.lower(): value for name, value in workload.axes.items()}
    axes = definition.axes.items()
    bound = own | {k.lower(): a.value for k, a in axes if a.type == "const" and a.value is not None}
    for name, axis in axes:
        if axis.type == "expr" and name.lower() not in bound:
            bound[name.lower()] = _evaluate((axis.expression or "").lower(), bound)
    scalars = {}
    tensors: dict[str, Any] = {}
    for name, argument in definition.inputs.items():
        given = workload.inputs.get(name)
        if given and given.type == "scalar" and isinstance(given.value, int | float):
            # KernelIndex drops a boolean, and so ranks `causal=true` with `causal=false`.
            number = int(given.value) if isinstance(given.value, bool) else given.value
            scalars[as_token(name)] = {"dtype": argument.manifest_dtype, "value": number}
        elif argument.shape:
            shape = [d if isinstance(d, int) else _evaluate(d, bound) for d in argument.dimensions]
            tensors[as_token(name)] = non_empty(
                shape=shape, dtype=argument.manifest_dtype, data=given and _tensor_data(given)
            )
    tolerance = workload.tolerance or _Tolerance()
    errors = non_empty(maxAbsoluteError=tolerance.max_atol, maxRelativeError=tolerance.max_rtol)
    spec = {
        "operationSpecDigest": digest_text(operation),
        "axes": own,
        "tensors": tensors,
        "correctness": {"comparator": COMPARATOR, **errors},
        **non_empty(scalars=scalars),
    }
    switches = {k: v.value for k, v in workload.inputs.items() if isinstance(v.value, bool)}
    shown = (f"{k}={value_text(v)}" for k, v in (*sorted(own.items()), *switches.items()))
    title = f"{definition.name} · {', '.join(shown)}"
    files = shortened(" ".join(each.path for each in workload.inputs.values() if each.path), 2000)
    return make_manifest("WorkloadCase", title, spec, description=files)


def _tensor_data(given: _Input) -> dict[str, Any]:
    """Return the `data` field of an input tensor, which says where its values come from."""
    if given.type != "safetensors":
        return {"generator": "random"}
    # The file is seldom available, so its content cannot be hashed. A number made from its name
    # keeps workloads with different inputs apart.
    name = f"{(given.path or '').removeprefix('./')}\n{given.tensor_key}".encode(errors="replace")
    return {
        "generator": "safetensors",
        "parameters": {"file_id": int.from_bytes(sha256(name).digest()[:6])},
    }


def _evaluate(expression: str, bound: Mapping[str, int]) -> int:
    """Return the value of arithmetic on the `bound` axes, which must be whole.

    The operators mean what they do in Python, since that is how SOL-ExecBench reads them.
    """

    def value(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return number
            case ast.Name(id=name) if name in bound:
                return bound[name]
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _SIGNS:
                return _SIGNS[type(sign)] * value(operand)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                first, second = value(left), value(right)
                if not (isinstance(sign, ast.Pow) and second > _MOST_BITS):
                    result = _OPERATORS[type(sign)](first, second)
                    if isinstance(result, int | float) and abs(result) < 2**_MOST_BITS:
                        return result
        raise ValueError

    if expression in bound:
        return bound[expression]
    try:
        result = value(ast.parse(expression[:200].strip(), mode="eval").body)
        whole = int(result)
    except (ValueError, SyntaxError, ArithmeticError, RecursionError, MemoryError):
        hint = f"the axes with a value are {', '.join(bound)}"
        raise InputError(f"cannot work out the axis {quoted(expression)}", hint=hint) from None
    if whole != result:
        raise InputError(f"the axis {quoted(expression)} is {result:g}, and not a whole number")
    return whole
