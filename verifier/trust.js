// The reader's policy, and the effect of a file's statements under it (spec/statements.md).

class Trust {
  constructor(file, { keys, authority }) {
    this.file = file;
    this.given = unique(authority ? [...keys, authority] : keys);
    const unpinned = new Chains(file.logs);
    const pins = this.given.map((key) => unpinned.vouchedBy(key)).filter(Boolean);
    this.chains = new Chains(file.logs, { recoveryKeys: pins });
    const { seal } = file;
    const isAuthoritys = seal && authority && this.isIn([authority], seal.log) && this.chains.counts(seal);
    /** The sealed policy, if the reader's authority has signed it. */
    this.adopted = isAuthoritys ? seal.policy : null;
    if (this.adopted) {
      const recoveryKeys = [...this.adopted.recoveryKeys, ...pins];
      this.chains = new Chains(file.logs, { ...this.adopted, recoveryKeys });
    }
    this.maintainers = this.adopted?.maintainers ?? (authority ? [authority] : []);
    this.runners = this.adopted?.runners ?? [];
    this.statements = file.statements.filter((each) => this.chains.counts(each));
    this.statementsAbout = indexBySubject(this.statements);
  }

  /** Return whether a key, or one of its chain, is among `keys`. */
  isIn(keys, key) {
    return this.chains.of(key).some((each) => keys.includes(each));
  }

  trusts(key) {
    return this.isIn(this.given, key);
  }

  runnerOf(key) {
    return this.runners.find((runner) => this.isIn([runner.key], key));
  }

  /** Return a manifest's entries that count, in trusted logs. */
  holdings(manifest) {
    return manifest.entries.filter((each) => this.trusts(each.log) && this.chains.counts(each));
  }

  canCancel(key, statement) {
    return this.isIn([statement.author, ...this.maintainers], key);
  }

  cancellationOf(statement) {
    const cancellations = this.statementsAbout(statement.digest, "cancellation");
    return cancellations.find((each) => this.canCancel(each.author, statement));
  }

  liveAbout(digest, ...types) {
    return this.statementsAbout(digest, ...types).filter((each) => !this.cancellationOf(each));
  }

  /** Return the corrections that would remove a run, if no seal overruled them. */
  correctionsOf(run) {
    const live = this.liveAbout(run.digest, "retraction", "supersession");
    const holders = this.holdings(run).map((each) => each.log);
    const authors = live.map((each) => each.author);
    const deciding = holders.every((key) => this.isIn(authors, key)) ? holders : [];
    return live.filter((each) => this.isIn([...this.maintainers, ...deciding], each.author));
  }

  /** Return whether the seal ranks a run in spite of this correction, which it must have seen. */
  isOverruled(correction) {
    const { seal, rows, manifests } = this.file;
    if (!rows.has(manifests.get(correction.subject)) || !isCovered(seal, correction)) return false;
    return !this.isIn(this.maintainers, correction.author) || this.isIn(seal.maintainers, correction.author);
  }

  removalsOf(run) {
    return this.correctionsOf(run).filter((each) => !this.isOverruled(each));
  }

  reasonsOf(run) {
    const types = this.removalsOf(run).map((each) => each.type);
    const removed = [types.includes("retraction") && "RETRACTED", types.includes("supersession") && "SUPERSEDED"];
    return [...run.reasons, ...removed.filter(Boolean)];
  }
}
