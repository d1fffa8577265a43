"""Import llama-bench's JSON, JSON Lines or CSV. Its settings compete, on a model and a test."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec

from ...manifests.drafts import non_empty
from ...policy.facets import value_text
from ..items import Item
from ..runs import Measured, from_samples
from .documents import CsvTable, decimal_marks, number_in
from .result_file import ResultFile, Trial
from .values import as_name, as_parameter, parse

# A candidate's name lists the settings that have another value than these, or than 0.
_DEFAULTS = {
    "n_batch": "2048",
    "n_ubatch": "512",
    "n_gpu_layers": "99",
    "poll": "50",
    "use_mmap": "1",
    "type_k": "f16",
    "type_v": "f16",
    "split_mode": "layer",
    "cpu_mask": "0x0",
    "devices": "auto",
    "tensor_buft_overrides": "none",
}
_NO_SETTING = re.compile(r"(?:avg|stddev|samples|model|build)_.*")


class _Row(msgspec.Struct):
    model_type: Annotated[str, msgspec.Meta(min_length=1)]
    n_prompt: int
    n_gen: int
    avg_ts: float
    n_depth: int = 0
    embeddings: bool = False
    model_size: int | None = None
    samples_ts: list[float] = []
    build_commit: str = ""
    backends: str = ""
    cpu_info: str = ""
    gpu_info: str = ""
    test_time: str = ""


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is one of llama-bench's results."""
    return value.keys() >= {"avg_ts", "n_prompt", "n_gen"}


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run."""
    place = f"result {file.occurrence('result')}"
    return file.read_trials([(value, place)], lambda row: _trial(file, row))


def read_text(file: ResultFile) -> Iterator[Item]:
    """Yield the items of one run per row of CSV. Lines of the program's log are left out."""
    table = CsvTable(file.text, heading="avg_ts")
    table.require("avg_ts")
    header = table.lowered
    marks = decimal_marks(table.column(header.index("avg_ts")))

    def trial(cells: list[str]) -> Trial | None:
        if 2 * len(cells) < len(header):
            file.count_notice("lines of other output, which are left out")
            return None
        row: dict[str, Any] = table.by_heading(cells)
        for key, cell in row.items():
            if key != "build_commit" and (number := number_in(cell, marks)) is not None:
                row[key] = number if key == "avg_ts" else value_text(number)
        return _trial(file, row)

    return file.read_trials(table.rows, trial)


def _settings(row: Mapping[str, Any]) -> Iterator[str]:
    """Yield `name=value` for each setting that is not at its default, alike for JSON and CSV."""
    for key, value in sorted(row.items()):
        if key and key not in _Row.__struct_fields__ and not _NO_SETTING.fullmatch(key):
            text = value_text(as_parameter(value))
            text = {"true": "1", "false": "0"}.get(text.lower(), text)
            if text != _DEFAULTS.get(key, "0"):
                yield f"{key}={text}"


def _trial(file: ResultFile, value: Mapping[str, Any]) -> Trial:
    row = parse(value, _Row)
    words = [file.use_option("candidate") or "llama.cpp", row.backends, *_settings(value)]
    if file.given.get("revision") and row.build_commit:
        words.append(f"build={row.build_commit}")
    measured = Measured("tokens_s", "mean", {"mean": row.avg_ts})
    if row.samples_ts:
        # The samples are rounded to six digits, and the mean is not.
        measured = from_samples(row.samples_ts, "tokens_s", "mean")
        measured = measured._replace(values={**measured.values, "mean": row.avg_ts})
    test = {"n_prompt": row.n_prompt, "n_gen": row.n_gen, "n_depth": row.n_depth}
    file.note_if_pooled(
        (row.model_type, row.model_size, row.build_commit, *words, *test.values()),
        {"model_filename": value.get("model_filename")},
        "if they are different models, add each from its own file with a --task",
    )
    return Trial(
        task=file.task(row.model_type),
        candidate=as_name(" ".join(filter(None, words)), 2000),
        protocol=file.protocol("llama-bench", None, "harness_reported", "mean"),
        # Different quantizations may have one `model_type`.
        parameters=test | non_empty(model_size=row.model_size, embeddings=row.embeddings or None),
        identity=non_empty(revision=row.build_commit),
        hardware=non_empty(
            product=as_name(row.gpu_info or row.cpu_info, 200),
            formFactor=row.gpu_info and row.cpu_info and as_name(f"with {row.cpu_info}", 100),
        ),
        measured=measured,
        observed=row.test_time,
    )
