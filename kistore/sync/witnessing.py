"""Asks witnesses to cosign the store's own checkpoints, by the C2SP protocol tlog-witness."""

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

from .. import limits
from ..errors import KistoreError, VerificationError, WitnessError, quoted
from ..iteration import concurrently
from ..late import lazy_module
from ..policy.witnesses import Witness, WitnessPolicy
from ..query.snapshot import snapshot
from ..storage.folder import Folder
from ..storage.logs import Log, log_named, node_reader, own_log
from ..storage.witnessed import (
    last_cosigned,
    save_signatures,
    with_signatures,
    witness_policy,
    witnessed_keys,
)
from ..tlog.merkle import prove_consistency
from ..tlog.note import Signature, encode_base64, format_note, split_note, without_other_signatures

if TYPE_CHECKING:
    from . import http
else:
    http = lazy_module("kistore.sync.http")

_ATTEMPTS = 4
_CAUSES = {403: "does not accept the key of this log", 404: "does not know this log"}


class _OtherHistoryError(WitnessError):
    """A witness has cosigned a checkpoint that the store's does not extend."""


class Cosigned(NamedTuple):
    """The logs of the store's own chain, each with a checkpoint that has its quorum."""

    logs: list[Log]
    notices: list[str]


def get_quorum(folder: Folder, timeout: float, *, ask_all: bool = False) -> Cosigned:
    """Have the store's own checkpoints cosigned, or raise. Without a policy it does nothing.

    With `ask_all`, witnesses that have yet to sign are asked even if there is a quorum without
    them.
    """
    done = Cosigned([], [])
    if (policy := witness_policy(folder)) is None:
        return done
    with snapshot(folder) as view:
        keys = witnessed_keys(view.policy, own_log(view.tables).key)
        logs = [log for key in keys if (log := view.log_of.get(key)) and log.checkpoint]
    for log in logs:
        done.logs.append(_cosign_latest(folder, policy, log, timeout, done.notices, ask_all))
    return done


def _cosign_latest(
    folder: Folder,
    policy: WitnessPolicy,
    log: Log,
    timeout: float,
    notices: list[str],
    ask_all: bool,
) -> Log:
    """Return a log with a quorum on its checkpoint, or on a later one from another writer."""
    for attempt in range(1, _ATTEMPTS + 1):
        cosigned, errors = _cosign(folder, policy, log, timeout, ask_all)
        if policy.has_quorum(cosigned.checkpoint):
            notices += (error.reason for error in errors)
            return cosigned
        has_other_history = any(isinstance(error, _OtherHistoryError) for error in errors)
        with folder.read() as tables:
            latest = log_named(tables, log.key.name) or log
        if not has_other_history or latest.head() == log.head() or attempt == _ATTEMPTS:
            break
        log = latest
    hint = "nothing has left the store and nothing is lost; try again, or check the policy"
    if has_other_history:
        hint = (
            "if this store is a restored backup or a second copy, catch up with `kistore pull "
            "MIRROR --rejoin`; if not, someone else has its key"
        )
    causes = "; ".join(error.reason for error in errors)
    raise WitnessError(f"no quorum of witnesses has cosigned {log.key}: {causes}", hint=hint)


def _cosign(
    folder: Folder, policy: WitnessPolicy, log: Log, timeout: float, ask_all: bool
) -> tuple[Log, list[WitnessError]]:
    """Return a log with all the cosignatures that could be had, and an error for each other."""
    text, lines = split_note(log.checkpoint)
    # A false line in a witness's name could only have come from a mirror.
    named = [e for e in lines if any(w.key.has_line(e) for w in policy.witnesses.values())]
    false = [each for each in named if not policy.verifies(text, each)]
    cosigned = log._replace(checkpoint=format_note(text, [e for e in lines if e not in false]))
    signed = policy.cosigned(cosigned.checkpoint)
    with folder.read() as tables:
        kept = last_cosigned(tables, log)
    errors: list[WitnessError] = []
    if ask_all or not policy.is_met(signed):
        old = min(kept.head().size, log.head().size) if kept else 0
        lacking = [each for each in policy.witnesses.values() if each.name not in signed]
        for answer in concurrently(functools.partial(_try, folder, log, old, timeout), lacking):
            if isinstance(answer, WitnessError):
                errors.append(answer)
            else:
                cosigned = with_signatures(cosigned, [answer], [policy])
    is_kept = kept is not None and kept.head().size >= log.head().size
    if cosigned != log or (not is_kept and policy.has_quorum(cosigned.checkpoint)):
        save_signatures(folder, cosigned)
    return cosigned, errors


def _try(
    folder: Folder, log: Log, old: int, timeout: float, witness: Witness
) -> Signature | WitnessError:
    """Return a witness's cosignature, or an error that names the witness."""
    try:
        return _ask(folder, log, old, timeout, witness)
    except KistoreError as error:
        kind = type(error) if isinstance(error, WitnessError) else WitnessError
        cause = error.reason if isinstance(error, WitnessError) else f"failed: {error.reason}"
        return kind(f"the witness {witness.name} {cause}")


def _ask(folder: Folder, log: Log, old: int, timeout: float, witness: Witness) -> Signature:
    """Return a witness's cosignature. `old` is a guess at the size that it last cosigned."""
    if witness.url is None or not witness.url.startswith(("http://", "https://")):
        raise WitnessError("has no http:// or https:// address in the policy")
    server = http.HttpMirror(witness.url.rstrip("/"), timeout, is_only_host=False)
    size = log.head().size
    for _ in range(_ATTEMPTS):
        status, answer = server.post(
            "add-checkpoint", _request(folder, log, old), limits.WITNESS_ANSWER_BYTES
        )
        if status == 200:
            return _cosignature_in(answer, log, witness)
        if status == 409 and not re.fullmatch(rb"[0-9]{1,19}\n?", answer):
            raise WitnessError(f"answered 409 with {_shown(answer)}, which is no size")
        # The first version of the protocol answers 409, and not 422, for equal sizes.
        if status == 422 or (status == 409 and int(answer) == old):
            raise _OtherHistoryError("has cosigned another history of this log")
        if status != 409:
            cause = _CAUSES.get(status, "refuses")
            raise WitnessError(f"{cause} (it answered {status} with {_shown(answer)})")
        if (old := int(answer)) > size:
            raise _OtherHistoryError(f"has cosigned {old:,} entries, but this store has {size:,}")
    raise WitnessError("keeps giving other sizes")


def _request(folder: Folder, log: Log, old: int) -> bytes:
    with folder.read() as tables:
        read, size = node_reader(tables, log.ident), log.head().size
        proof = prove_consistency(old_size=old, new_size=size, read=read) if old else []
    lines = [f"old {old}", *map(encode_base64, proof), "", ""]
    return "\n".join(lines).encode() + without_other_signatures(log.checkpoint, log.key)


def _cosignature_in(answer: bytes, log: Log, witness: Witness) -> Signature:
    text = split_note(log.checkpoint)[0]
    try:
        answered, lines = split_note(f"{text}\n".encode() + answer)
    except VerificationError:
        answered, lines = "", []
    line = next((each for each in lines if witness.key.has_line(each)), None)
    if line is None or answered != text:
        raise WitnessError(f"answered {_shown(answer)}, which is no cosignature by its key")
    witness.key.time_of(text, line)
    return line


def _shown(answer: bytes) -> str:
    return quoted(answer.decode(errors="replace").strip())
