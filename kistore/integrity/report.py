"""Collects what an audit finds, so that it can go on and list everything."""

from collections import Counter

from .. import limits
from ..results import Finding

REINDEX = "run `kistore reindex`"
REPAIR = "run `kistore pull --repair MIRROR`, or restore a backup"
RE_ADD = f"add the files that it came from again, or {REPAIR}"

# The parts that `reindex` rebuilds.
REBUILDABLE = ("hash", "index")


class DamageReport:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.warnings: list[str] = []
        self._counts: Counter[str] = Counter()

    def damage(self, part: str, where: str, problem: str, remedy: str) -> None:
        if self._has_room(part):
            self.findings.append(Finding(part=part, where=where, problem=problem, remedy=remedy))

    def warn(self, warning: str) -> None:
        if self._has_room("warning"):
            self.warnings.append(warning)

    @property
    def omitted(self) -> int:
        return self._counts.total() - self._counts["warning"] - len(self.findings)

    def beyond_reindex(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.part not in REBUILDABLE]

    def _has_room(self, part: str) -> bool:
        self._counts[part] += 1
        return self._counts[part] <= limits.FINDINGS_PER_PART
