// The reader's policy, and the effect of a file's statements under it (spec/statements.md).

class Trust {
	constructor(file, { keys, authority }) {
		this.file = file;
		this.given = unique(authority ? [authority, ...keys] : keys);
		const unpinned = new Chains(file.logs);
		const pins = this.given.map(key => unpinned.vouchedBy(key)).filter(Boolean);
		this.chains = new Chains(file.logs, { recoveryKeys: pins });
		const { seal } = file;
		const isAuthoritys = seal && authority && this.isIn([authority], seal.log) && this.chains.counts(seal);
		/** The sealed policy, if the reader's authority has signed it. */
		this.adopted = isAuthoritys ? seal.policy : null;
		this.vouched = this.chains;
		if (this.adopted) {
			const { caps, recoveryKeys } = this.adopted;
			const pinning = some => new Chains(file.logs, { ...this.adopted, recoveryKeys: [...some, ...pins] });
			const capped = new Chains(file.logs, { caps });
			this.chains = pinning(recoveryKeys);
			this.vouched = pinning(recoveryKeys.filter(pin => capped.vouchedBy(pin.key)?.recoveryKey === pin.recoveryKey));
		}
		this.maintainers = this.adopted?.maintainers ?? (authority ? [authority] : []);
		this.runners = this.adopted?.runners ?? [];
		const counting = file.statements.filter(each => this.chains.counts(each));
		this.statementsAbout = indexBySubject(counting);
		this.overruled = [...file.rows.keys()].flatMap(claim => this.overruledOf(claim));
		this.statementsAbout = indexBySubject(counting.filter(each => !this.overruled.includes(each)));
	}

	/** Return whether a key, or one of its chain, is among `keys`. */
	isIn(keys, key) {
		return this.chains.of(key).some(each => keys.includes(each));
	}

	/** Return whether an audit is a key's. An authority can pin any heir, so its word is not enough. */
	isAuditBy(key, { author }) {
		return this.isIn([author], key) && this.vouched.of(key).includes(author);
	}

	trusts(key) {
		return this.isIn(this.given, key);
	}

	runnerOf(key) {
		return this.runners.find(runner => this.isIn([runner.key], key));
	}

	/** Return a manifest's entries that count, in trusted logs. A chain's newest key comes first. */
	holdings({ entries }) {
		const logs = unique(this.given.flatMap(key => this.chains.of(key).reverse()));
		return logs.flatMap(log => entries.filter(each => each.log === log && this.chains.counts(each)));
	}

	/** Return the trusted logs that hold a manifest, or else the seal's, or else all that do. */
	holders(manifest) {
		const [trusted, held] = [this.holdings(manifest), manifest.entries].map(some => some.map(each => each.log));
		const sealed = [...(this.file.seal?.inputs.keys() ?? [])].filter(key => held.includes(key));
		return [trusted, sealed, held].find(logs => logs.length);
	}

	/** Return a key's name. Anyone can choose any name, so a successor has that of a known key. */
	nameOf(key) {
		const known = [...this.given, ...this.maintainers, ...this.runners.map(each => each.key)];
		if (this.adopted) known.push(this.file.seal.log);
		const named = [key, ...this.chains.of(key)].find(each => known.includes(each));
		return named || this.adopted?.logs.includes(key) ? nameOf(named ?? key) : `unknown key ${key.split("+", 2).join("+")}`;
	}

	canCancel(key, statement) {
		return this.isIn([statement.author, ...this.maintainers], key);
	}

	cancellationOf(statement) {
		const cancellations = this.statementsAbout(statement.digest, "cancellation");
		return cancellations.find(each => this.canCancel(each.author, statement));
	}

	liveAbout(digest, ...types) {
		return this.statementsAbout(digest, ...types).filter(each => !this.cancellationOf(each));
	}

	/** Return the corrections that remove a run from its ranking. */
	correctionsOf(run) {
		const live = this.liveAbout(run.digest, ...CORRECTIONS);
		const holders = this.holders(run);
		const authors = live.map(each => each.author);
		const deciding = holders.every(key => this.isIn(authors, key)) ? holders : [];
		return live.filter(each => this.isIn([...this.maintainers, ...deciding], each.author));
	}

	/** Return a ranked run's corrections, if the seal has seen them all and so overrules them. */
	overruledOf(run) {
		const { seal } = this.file;
		const isReadersOwn = key => this.isIn(this.maintainers, key) && !seal.maintainers.includes(key);
		const corrections = this.correctionsOf(run);
		return corrections.every(each => isCovered(seal, each) && !isReadersOwn(each.author)) ? corrections : [];
	}

	reasonsOf(run) {
		const types = this.correctionsOf(run).map(each => each.type);
		const removed = [types.includes("retraction") && "RETRACTED", types.includes("supersession") && "SUPERSEDED"];
		return [...run.reasons, ...removed.filter(Boolean)];
	}
}
