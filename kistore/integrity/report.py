"""Collects the damage that `verify` finds, so that it can go on and list everything."""

from collections import Counter

from .. import limits
from ..results import Finding

REINDEX = "run `kistore reindex`"
REPAIR = "run `kistore pull --repair MIRROR`, or restore a backup"
RE_ADD = f"add the files that it came from again, or {REPAIR}"

# The parts that `reindex` rebuilds.
_REBUILDABLE = ("hash", "index")


class DamageReport:
    """The findings and warnings of one check, up to a limit for each part of the store."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.warnings: list[str] = []
        self._counts: Counter[str] = Counter()

    def damage(self, part: str, where: str, problem: str, remedy: str) -> None:
        """Add a finding: the part of the store, the place in it, what is wrong, and what to do."""
        if self._count_within_limit(part):
            self.findings.append(Finding(part=part, where=where, problem=problem, remedy=remedy))

    def warn(self, warning: str) -> None:
        if self._count_within_limit("warning"):
            self.warnings.append(warning)

    @property
    def omitted(self) -> int:
        """How many findings were over the limit, and are not listed."""
        return self._counts.total() - self._counts["warning"] - len(self.findings)

    def beyond_reindex(self) -> list[Finding]:
        """Return the findings that `reindex` cannot repair."""
        return [finding for finding in self.findings if finding.part not in _REBUILDABLE]

    def _count_within_limit(self, part: str) -> bool:
        """Count one more finding of a part, and return whether it is still to be listed."""
        self._counts[part] += 1
        return self._counts[part] <= limits.FINDINGS_PER_PART
