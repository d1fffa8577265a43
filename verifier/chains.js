// Which keys follow each other, and where their power ends (spec/keys.md).

class Chains {
	/** Work out the chains of a file's `logs` under a policy's caps, pins and ends. */
	constructor(logs, { caps = [], recoveryKeys = [], ended = [] } = {}) {
		this.logs = logs;
		this.caps = new Map(caps.map(({ key, frontier }) => [key, frontier]));
		this.next = new Map();
		this.ends = new Map();
		for (const key of logs.keys()) {
			const link = this.entry(key, "handover")?.subject;
			if (!link) continue;
			this.ends.set(key, { size: link.size + 1, byRecovery: false });
			if (isSameLink(link, this.entry(link.new, "opening")?.subject)) this.next.set(key, link.new);
		}
		const pins = new Map(recoveryKeys.map(({ key, recoveryKey }) => [key, recoveryKey]));
		for (const [key, recoveryKey] of pins) {
			if (!this.linksTo(key).some(link => pins.has(link.old))) this.recover(key, recoveryKey);
		}
		/** The keys that the file itself shows to be retired. */
		this.retired = [...this.ends.keys()];
		for (const end of ended) {
			if (!(this.ends.get(end.key)?.size <= end.size)) this.ends.set(end.key, end);
		}
		this.previous = new Map([...this.next].map(([old, next]) => [next, old]));
	}

	/** Return a log's opening, handover or offer, if it lies within its key's cap. */
	entry(key, place) {
		const found = this.logs.get(key)?.[place];
		return found && found.index < this.capOf(key, key) ? found : null;
	}

	/** Return the size of `log` at which `key` is capped. */
	capOf(key, log) {
		if (!this.caps.has(key)) return Infinity;
		const part = this.caps.get(key).find(each => each.key === log);
		return part && (log !== key || beginsWith(this.logs, log, part)) ? part.size : 0;
	}

	/** Return whether an entry lies within the frontier of `key`. */
	isWithin(key, { log, index }) {
		const end = this.ends.get(key);
		return index < this.capOf(key, log) && (!end || (log === key && index < end.size));
	}

	/** Return whether an entry or a statement counts. */
	counts(entry) {
		return this.isWithin(entry.log, entry) && this.isWithin(entry.author ?? entry.log, entry);
	}

	/** Return the links from a log's oldest ancestor down to it. */
	linksTo(key) {
		const links = [];
		const seen = new Set([key]);
		let link = this.entry(key, "opening")?.subject;
		while (link && !seen.has(link.old)) {
			links.push(link);
			seen.add(link.old);
			link = this.entry(link.old, "opening")?.subject;
		}
		return links.reverse();
	}

	/** Return a key and those that follow it. */
	from(key) {
		const keys = new Set([key]);
		for (const each of keys) if (this.next.has(each)) keys.add(this.next.get(each));
		return [...keys];
	}

	/** Return the keys of a key's chain, oldest first. */
	of(key) {
		const earlier = new Set([key]);
		for (const each of earlier) if (this.previous.has(each)) earlier.add(this.previous.get(each));
		return this.from([...earlier].at(-1));
	}

	/** Apply the recoveries by a key that is pinned for a log. */
	recover(pinned, recoveryKey) {
		const pathTo = key => {
			const links = this.linksTo(key);
			const start = links.findIndex(link => link.old === pinned);
			return start < 0 ? [] : links.slice(start);
		};
		const descendants = [...this.logs.keys()].map(pathTo).filter(path => path.length);
		const recoveries = descendants.filter(path => path.at(-1).recoveryKey === recoveryKey);
		if (!recoveries.length) return;
		const highest = Math.max(...recoveries.map(path => path.at(-1).number));
		const paths = recoveries.filter(path => path.at(-1).number === highest);
		const isFrozen = paths.length > 1;
		const links = isFrozen ? frozenPath(paths) : paths[0];
		for (const link of links) {
			const isLast = isFrozen && link === links.at(-1);
			if (isLast) this.next.delete(link.old);
			else this.next.set(link.old, link.new);
			const handsOver = isSameLink(link, this.entry(link.old, "handover")?.subject);
			const size = handsOver ? link.size + 1 : link.size;
			this.ends.set(link.old, { size, byRecovery: isLast || !handsOver });
		}
		const chain = new Set(this.from(pinned));
		for (const key of descendants.map(path => path.at(-1).new)) {
			if (chain.has(key)) continue;
			this.ends.set(key, { size: 0, byRecovery: true });
			this.next.delete(key);
		}
	}

	/** Return the pin for the offer that a key vouches for, if there is one. */
	vouchedBy(key) {
		const places = [
			...this.linksTo(key).map(link => [link.old, link.size]),
			...this.from(key).map(each => [each, this.ends.get(each)?.size ?? Infinity]),
		];
		const [log] = places.find(([each, size]) => this.entry(each, "offer")?.index < size) ?? [];
		return log && { key: log, recoveryKey: this.entry(log, "offer").subject.recoveryKey };
	}
}

/** Return the links that rival recoveries agree on, and the smallest of those that come next. */
function frozenPath(paths) {
	let shared = 0;
	const agrees = path => shared < path.length - 1 && path[shared] === paths[0][shared];
	while (paths.every(agrees)) shared++;
	const [smallest] = paths.map(path => path[shared]).sort((a, b) => a.size - b.size);
	return [...paths[0].slice(0, shared), smallest];
}
