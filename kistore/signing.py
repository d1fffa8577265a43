"""The calls that sign statements. A `Store` logs what it signs; an `Author` only returns it."""

from abc import ABC, abstractmethod

from .policy import statements as types
from .query.refs import Selection, StatementRequest
from .results import Issued


class Signing(ABC):
    @abstractmethod
    def _issue(self, request: StatementRequest) -> Issued: ...

    def attest(
        self,
        ref: str,
        *,
        type: str,
        note: str,
        link: str | None = None,
        value: float | None = None,
        unit: str | None = None,
        environment: str | None = None,
    ) -> Issued:
        """Say what you saw of a run. It is shown with the run, and changes no rank or level.

        `type` is reproduced, could_not_reproduce, environment_note or regression_observed.
        """
        unit = "us" if unit in ("µs", "μs") else unit
        fields = {"type": type, "note": note, "link": link, "value": value, "unit": unit}
        return self._issue(
            StatementRequest(types.Attestation, [ref], fields | {"environment": environment})
        )

    def report(self, ref: str, *, reason: str, note: str) -> Issued:
        """Report an issue with a run.

        `reason` is incorrect_result, wrong_attribution, license_issue, comparability or other.
        """
        return self._issue(StatementRequest(types.Report, [ref], {"reason": reason, "note": note}))

    def rerun(self, ref: str, rerun: str, *, note: str | None = None) -> Issued:
        """Say that the run `rerun` is your own measurement of `ref`. A runner's counts."""
        return self._issue(StatementRequest(types.Rerun, [ref], {"note": note}, other=rerun))

    def retract(
        self,
        *refs: str,
        reason: str,
        implementation: str | None = None,
        workload: str | None = None,
        protocol: str | None = None,
        environment: str | None = None,
        group: str | None = None,
        dry_run: bool = False,
    ) -> Issued:
        """Retract the runs named, or else all that match every filter. Each filter is a REF."""
        selection = Selection(implementation, workload, protocol, environment, group)
        return self._issue(
            StatementRequest(types.Retraction, refs, {"reason": reason}, None, selection, dry_run)
        )

    def supersede(self, old: str, new: str, *, reason: str | None = None) -> Issued:
        """Take the run `old` out of its ranking, in favour of `new`."""
        return self._issue(
            StatementRequest(types.Supersession, [old], {"reason": reason}, other=new)
        )

    def cancel(self, *refs: str, reason: str | None = None) -> Issued:
        """Cancel statements, named by their digests. This is final."""
        return self._issue(StatementRequest(types.Cancellation, refs, {"reason": reason}))

    def redact(self, *refs: str, reason: str, dry_run: bool = False) -> Issued:
        """Erase artifacts' bytes, and log that. Their digests and descriptors stay."""
        return self._issue(
            StatementRequest(types.Redaction, refs, {"reason": reason}, dry_run=dry_run)
        )

    def audit(self, *seals: str) -> Issued:
        """Recompute seals, by default the latest of each other log, and sign that they are true."""
        return self._issue(StatementRequest(types.Audit, seals, {}))
