"""What `verify` found, as text: of a store, and of a file."""

from ..manifests.durations import format_value
from ..results import ProvedRank, ProvedRun, Verdict, Verification
from ..wording import counted, joined
from .dossiers import out_statements
from .seals import leader_in_words, rank_in_words, show_seal
from .terminal import out, out_fields, say_all, say_problem

_WHO_ELSE = ("no key that you trust", "a log that the seal covers")
_FAULTS_OF_SIGNERS = {"key": "untrusted", "seal": "false seal", "fork": "forked"}


def show_verification(result: Verification) -> None:
    for remedy in dict.fromkeys(finding.remedy for finding in result.findings):
        for finding in result.findings:
            if finding.remedy == remedy:
                verdict = _FAULTS_OF_SIGNERS.get(finding.part, "damaged")
                out(f"{verdict}: {finding.where}: {finding.problem}")
        out(f"remedy: {remedy}")
    say_all("warning", result.warnings)
    if not result.ok:
        unlisted = f", {result.omitted:,} of them not listed" if result.omitted else ""
        count = counted(len(result.findings) + result.omitted, "finding")
        out(f"verification failed: {count}{unlisted}", bold=True)
        return
    parts = (
        counted(result.objects, "object"),
        counted(result.entries, "entry", "entries"),
        counted(result.artifacts, "artifact") if result.artifacts else None,
        counted(result.good_seals, "good seal") if result.good_seals else None,
        "indexes not checked" if result.quick else "all indexes derived again",
    )
    out(f"intact: {', '.join(filter(None, parts))}", bold=True)
    for artifact in result.redacted:
        out(f"redacted: {artifact}")
    for each in result.checkpoints:
        given = each.key in result.trusted_keys
        whose = "a key that you gave" if given else "the store's own policy"
        out(f"signed: {each.origin} at size {each.size:,}, root {each.root}")
        out(f"    by: {each.key} (trusted through {whose})")
    out("This shows that nothing has changed since it was logged, not that it was measured well.")


def show_verdict(verdict: Verdict) -> None:
    say_all("note", verdict.notices)
    if verdict.intact:
        _show_content(verdict)
    for problem in verdict.problems:
        say_problem("error", problem)
    if verdict.kind == "fork" and verdict.trusted:
        out("fork confirmed: this key signed two histories", bold=True)
    elif verdict.kind == "false seal" and verdict.trusted and verdict.seal:
        outcome = "confirmed" if verdict.seal.state == "false" else "NOT confirmed"
        out(f"false seal {outcome}", bold=True)
    elif not verdict.ok:
        cause = "it falls short of a demand" if verdict.trusted else "no trusted key covers it"
        if not verdict.intact:
            cause = "the file is not intact, or not of a kind that `verify` reads"
        out(f"verification failed: {cause}", bold=True)
    elif verdict.caveats:
        out("This does not show:")
        for caveat in verdict.caveats:
            out(f"  - {caveat}")


def _show_content(verdict: Verdict) -> None:
    if verdict.kind == "manifests":
        count = counted(len(verdict.contents), "manifest")
        out(f"well-formed: {count}, with these digests", bold=True)
        for each in verdict.contents[:20]:
            out(f"  {each.digest}  {each.kind}  {each.name}")
        out("No signature was checked: the file has none.")
        return
    out("intact: every digest, proof and signature in the file holds", bold=True)
    for signer in verdict.signers:
        size = "" if signer.size is None else f" at size {signer.size:,}"
        out(f"signed by: {signer.key}{size} ({'trusted' if signer.trusted else 'NOT trusted'})")
    ranks = {each.digest: each for each in verdict.ranks}
    for run in verdict.runs:
        _show_run(run, ranks.get(run.digest))
    if verdict.seal:
        out()
        show_seal(verdict.seal)
    for each in verdict.contents:
        if each.kind == "artifact":
            out(f"  encloses {each.name}: {each.digest}")
        elif len(verdict.runs) < len(verdict.claims):
            verb = "claims" if each.digest in verdict.claims else "encloses"
            out(f"  {verb} the {each.kind} {each.name}: {each.digest}")
    subjects = {each.digest for each in verdict.runs} | {s.subject for s in verdict.statements}
    out_statements(verdict.statements, with_subject=len(subjects) != 1)
    out()


def _show_run(run: ProvedRun, rank: ProvedRank | None) -> None:
    out()
    out(run.title or run.name, bold=True)
    value = None if run.value is None else format_value(run.value, run.unit or "")
    out_fields(
        [
            ("NOT RANKED", ", ".join(run.reasons or ())),
            ("DISPUTED", _unheeded(run)),
            ("sealed at", rank_in_words(rank) if rank else None),
            ("leader", leader_in_words(rank) if rank else None),
            ("result", joined(value, run.statistic, run.status)),
            ("implementation", run.implementation),
            ("workload", run.workload),
            ("hardware", run.hardware),
            ("observed", run.observed_at),
            ("digest", run.digest),
            ("group", run.group),
            ("logged by", ", ".join(run.logged_by) or _WHO_ELSE[rank is not None]),
            ("reproduced by", ", ".join(run.reproduced_by) or "no runner that you trust"),
            ("evidence", run.evidence),
        ]
    )


def _unheeded(run: ProvedRun) -> str | None:
    if not run.unheeded:
        return None
    count = counted(len(run.unheeded), "correction")
    return f"{count} below without effect for you; --trust can name their authors as maintainers"
