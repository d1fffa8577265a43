"""The methods that sign statements, which `Store` and `Author` share."""

from abc import ABC, abstractmethod

from .policy import statements as types
from .query.refs import Selection, StatementRequest
from .results import Issued


class Signing(ABC):
    """Something that can sign statements.

    A `Store` logs what it signs. An `Author` only returns it, unless it was made with `log=True`.
    """

    @abstractmethod
    def _issue(self, request: StatementRequest) -> Issued:
        """Sign the statements that `request` asks for, and log them if this signer logs."""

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
        """Sign a note about a run, such as that you reproduced it.

        It is shown with the run, and changes no rank or evidence level. `type` is reproduced,
        could_not_reproduce, environment_note or regression_observed.
        """
        unit = "us" if unit in ("µs", "μs") else unit
        fields = {"type": type, "note": note, "link": link, "value": value, "unit": unit}
        return self._issue(
            StatementRequest(types.Attestation, [ref], fields | {"environment": environment})
        )

    def report(self, ref: str, *, reason: str, note: str) -> Issued:
        """Sign a report of a problem with a run.

        `reason` is incorrect_result, wrong_attribution, license_issue, comparability or other.
        """
        return self._issue(StatementRequest(types.Report, [ref], {"reason": reason, "note": note}))

    def rerun(self, ref: str, rerun: str, *, note: str | None = None) -> Issued:
        """Sign a statement that the run `rerun` is your own measurement of the run `ref`.

        It counts towards the evidence level of `ref` only if your key has the role `runner`.
        """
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
        """Sign retractions, which take runs out of their rankings.

        Name the runs in `refs`, or else give filters to retract all runs that match every one. Each
        filter is a reference, such as a name or a digest.
        """
        selection = Selection(implementation, workload, protocol, environment, group)
        return self._issue(
            StatementRequest(types.Retraction, refs, {"reason": reason}, None, selection, dry_run)
        )

    def supersede(self, old: str, new: str, *, reason: str | None = None) -> Issued:
        """Sign a supersession, which takes the run `old` out of its ranking in favour of `new`."""
        return self._issue(
            StatementRequest(types.Supersession, [old], {"reason": reason}, other=new)
        )

    def cancel(self, *refs: str, reason: str | None = None) -> Issued:
        """Cancel statements, named by their digests. A cancellation cannot be undone."""
        return self._issue(StatementRequest(types.Cancellation, refs, {"reason": reason}))

    def redact(self, *refs: str, reason: str, dry_run: bool = False) -> Issued:
        """Sign redactions of artifacts, so that a store that logs them erases their bytes.

        The artifacts' digests and descriptors stay.
        """
        return self._issue(
            StatementRequest(types.Redaction, refs, {"reason": reason}, dry_run=dry_run)
        )

    def audit(self, *seals: str, accept_changes: bool = False) -> Issued:
        """Recompute seals, and sign a statement that they are correct.

        By default, audit the latest seal of each other log. If a seal's policy has changed since
        the last one that this key audited, it raises `VerificationError`, unless `accept_changes`.
        """
        return self._issue(StatementRequest(types.Audit, seals, {}, accept_changes=accept_changes))
