"""Evidence levels: derived from what is held, never chosen by a submitter."""

from msgspec import UNSET

from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import Run, links
from ..manifests.software import ImplementationRevision
from .groups import FindSpec

REPORTED, REPRODUCIBLE = "reported", "reproducible"

# Weakest first.
LEVELS = (REPORTED, REPRODUCIBLE)


def evidence_level(run: Run, find: FindSpec) -> str:
    if not isinstance(run, BenchmarkRun) or not _names_raw_evidence(run):
        return REPORTED
    if not all(isinstance(find(link.digest), link.kinds) for link in links(run)):
        return REPORTED
    implementation = find(run.implementation_digest)
    assert isinstance(implementation, ImplementationRevision)
    if implementation.source is UNSET and implementation.project_revision.repository is UNSET:
        return REPORTED
    return REPRODUCIBLE


def _names_raw_evidence(run: BenchmarkRun) -> bool:
    if run.timing is not UNSET and run.timing.raw_samples is not UNSET:
        return True
    evidence = run.evidence
    return evidence is not UNSET and not (evidence.raw_samples is UNSET and evidence.logs is UNSET)
