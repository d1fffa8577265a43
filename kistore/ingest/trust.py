"""Reads and edits the trust policy. It is a local file, so no change to it is logged."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from .. import results
from ..errors import InputError, RefError, quoted
from ..policy import trust
from ..policy.corrections import live_statements
from ..policy.statements import CORRECTIONS, Cancellation, Redaction
from ..policy.trust import LOG, MAINTAINER, RUNNER, Policy, TrustedKey
from ..query.snapshot import snapshot
from ..storage.files import write_durably
from ..storage.folder import TRUST_FILE, Folder
from ..storage.logs import all_logs
from ..storage.statements import subjects_of
from ..tlog.note import VerifierKey


def list_trust(folder: Folder, notices: Iterable[str] = ()) -> results.Trust:
    """Return the trust policy as a public result, with these notices."""
    policy = folder.trust_policy()
    keys = (
        results.TrustedKey(
            key=str(each.key),
            name=each.name or each.key.name,
            roles=each.roles,
            operator=each.operator,
        )
        for each in policy.keys.values()
    )
    return results.Trust(
        keys=tuple(keys), tolerance=float(policy.tolerance), notices=tuple(notices)
    )


def add_trust(folder: Folder, new: TrustedKey) -> results.Trust:
    """Give a key roles in addition to those it has, and return the new policy."""
    notices = []

    def change(text: str, policy: Policy) -> str:
        for other in policy.keys:
            if other.public == new.key.public and other != new.key:
                raise InputError(f"the policy has this public key already, as {other}")
        trusted = trust.merge_trusted_keys(policy.keys.get(new.key), new)
        if trusted.operator and RUNNER not in trusted.roles:
            raise InputError("only a runner has an operator")
        if RUNNER in trusted.roles and not trusted.operator:
            notices.append("without --operator, its reruns never count towards `replicated`")
        return trust.with_key(text, new.key, trusted)

    _edit(folder, change)
    return list_trust(folder, notices + _new_maintainer_notices(folder, new))


def remove_trust(folder: Folder, which: str, roles: Sequence[str]) -> results.Trust:
    """Take roles from a key, by default all of them, and return the new policy.

    A key keeps the role `log` for as long as the store holds its log.
    """
    notices = []

    def change(text: str, policy: Policy) -> str:
        trusted = _find(policy, which)
        name = trusted.name or trusted.key.name
        removed = set(trust.trusted_key(trusted.key, roles or trusted.roles, None, None).roles)
        if absent := removed.difference(trusted.roles):
            raise InputError(f"{name} does not have the role {min(absent)}")
        with folder.read() as tables:
            is_held = trusted.key in {log.key for log in all_logs(tables)}
        if is_held and LOG in removed:
            reason = f"{name} keeps the role `log`, since the store holds its log"
            if roles or removed == {LOG}:
                raise InputError(reason)
            removed.remove(LOG)
            notices.append(reason)
        left = tuple(role for role in trusted.roles if role not in removed)
        rest = trusted._replace(roles=left, operator=trusted.operator if RUNNER in left else None)
        return trust.with_key(text, trusted.key, rest if left else None)

    _edit(folder, change)
    return list_trust(folder, notices)


def set_tolerance(folder: Folder, text: str) -> results.Trust:
    """Set the tolerance for reruns from text such as "3%", and return the new policy."""
    tolerance = trust.parse_tolerance(text)
    _edit(folder, lambda old, _: trust.with_tolerance(old, tolerance))
    return list_trust(folder)


def _new_maintainer_notices(folder: Folder, new: TrustedKey) -> list[str]:
    """Return notices that count the statements by a new maintainer that are now in effect.

    Redacted bytes are not erased yet, so that a role given by mistake can be taken back.
    """
    if MAINTAINER not in new.roles:
        return []
    with snapshot(folder) as view:
        kinds = (*CORRECTIONS, Cancellation, Redaction)
        counts = Counter(
            statement.type
            for kind in kinds
            for subject in subjects_of(view.tables, kind)
            for statement in live_statements(view, [kind], subject)
            if statement.author == new.key
        )
    notices = [f"{kind}s by this key that are in effect: {n:,}" for kind, n in counts.items()]
    if counts["redaction"]:
        notices.append(
            "`kistore reindex` erases what it redacted, as does the next pull or redaction"
        )
    return notices


def _edit(folder: Folder, change: Callable[[str, Policy], str]) -> None:
    """Rewrite the policy's file under the write lock. `change` returns its new text."""
    with folder.writing():
        text = change(folder.trust_text(), folder.trust_policy())
        write_durably(folder.path / TRUST_FILE, text.encode())


def _find(policy: Policy, which: str) -> TrustedKey:
    """Return the one trusted key that `which` names, by its verifier key or any of its names."""

    def names(key: VerifierKey) -> tuple[str, ...]:
        return str(key), key.name, f"{key.name}+{key.key_id.hex()}", policy.keys[key].name

    found = [trusted for key, trusted in policy.keys.items() if which and which in names(key)]
    if len(found) == 1:
        return found[0]
    problem = "several keys" if found else "no key"
    raise RefError(
        f"{quoted(which)} matches {problem} in the trust policy",
        hint="give the whole verifier key",
        candidates=list(map(str, found or policy.keys.values())),
    )
