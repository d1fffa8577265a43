"""What a user can say about result files, which leave much unsaid."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TypedDict


class Given(TypedDict, total=False):
    format: str | None
    task: str | None
    candidate: str | None
    revision: str | None
    hardware: str | None
    observed_at: str | datetime | None
    tz: str | None
    labels: Mapping[str, str] | None
    definitions: str | os.PathLike[str] | None
    unit: str | None
    axes: Sequence[str] | None
    columns: Sequence[str] | None
    name_column: str | None
