// Entries about keys, and prefixes: what format 2 adds to a file (spec/keys.md, spec/receipts.md).

const LINK_MEMBERS = { old: KEY, new: KEY, size: COUNT, root: HASH, sig: base64Of(64) };
const KEY_ENTRIES = {
	succession: object(LINK_MEMBERS),
	predecessor: object(LINK_MEMBERS),
	recovery: object({ ...LINK_MEMBERS, recoveryKey: KEY, number: POSITIVE }),
	"recovery-key": object({ recoveryKey: KEY }),
};
const PREFIX = object({ key: TEXT, size: COUNT, root: HASH, proof: list(HASH) }, { checkpoint: TEXT });

const unsigned = ({ sig, ...members }) => canonical(members);
const isSameLink = (a, b) => Boolean(a && b) && unsigned(a) === unsigned(b);
const isSameTree = (a, b) => a.size === b.size && a.root === b.root;

/** Return whether the file shows that the log of `key` begins with a tree. */
function beginsWith(logs, key, tree) {
	const log = logs.get(key);
	const known = log ? [log.checkpoint, ...log.prefixes] : [];
	return [{ size: 0, root: EMPTY_ROOT }, ...known].some(each => isSameTree(each, tree));
}

/** Check an entry about keys, and note it as its log's `opening`, `handover` or `offer`. */
async function addKeyEntry(logs, { type, subject, about, log: key, index }) {
	await fit(subject, KEY_ENTRIES[type], "subject");
	await fit(about, NULL, "about");
	checkLimits(subject, "subject", 8192);
	let place = "offer";
	if (type !== "recovery-key") {
		await checkLink(subject);
		place = type === "succession" ? "handover" : "opening";
		const isInPlace =
			type === "succession"
				? subject.old === key && subject.size === index
				: subject.new === key && index === 0;
		ensure(isInPlace, `the link is not its log's ${place}`);
	}
	ensure(!logs.get(key)[place], `the log has a second ${place}`);
	logs.get(key)[place] = { index, subject };
}

async function checkLink(link) {
	ensure(nameOf(link.old) !== nameOf(link.new), "the link joins two keys of one name");
	const { recoveryKey } = link;
	const isNamedWell = !recoveryKey || nameOf(link.new).endsWith(`.${recoveryKey.split("+")[1]}`);
	ensure(isNamedWell, "the new log's name does not end in the recovery key's id");
	const signed = ["kistore link 1\n", unsigned(link)];
	const isSigned = await isSignedBy(recoveryKey ?? link.new, fromBase64(link.sig), ...signed);
	ensure(isSigned, "the link's signature is false");
}

/** Check a prefix, and note it with its log. `caps` are those of the seal's policy. */
async function addPrefix(logs, caps, prefix) {
	const { key, size, root } = prefix;
	const log = logs.get(key);
	ensure(log, "its key is not among the logs");
	ensure(await isPrefix(prefix, prefix.proof, log.checkpoint), "its proof does not hold");
	ensure(!log.prefixes.some(each => each.size === size), "it occurs twice");
	const checkpoint = "checkpoint" in prefix ? await openCheckpoint(prefix.checkpoint, key) : null;
	if (checkpoint) {
		ensure(isSameTree(checkpoint, prefix), "its checkpoint is of another tree");
	} else {
		const links = [...logs.values()].flatMap(each => [each.opening?.subject, each.handover?.subject]);
		const named = [
			...links.filter(link => link?.old === key),
			...(caps.find(cap => cap.key === key)?.frontier ?? []).filter(part => part.key === key),
		];
		ensure(named.some(tree => isSameTree(tree, prefix)), "no link or cap names it");
	}
	log.prefixes.push({ size, root, checkpoint });
}

/** Refuse a file that has only one side of a link. */
function checkLinksAreWhole(logs) {
	for (const [key, { opening, handover }] of logs) {
		const next = handover && logs.get(handover.subject.new)?.opening;
		const isFollowed = !handover || isSameLink(handover.subject, next?.subject);
		ensure(isFollowed, `${nameOf(key)} hands over, but the file lacks the log that follows it`);
		const isGrounded = !opening || beginsWith(logs, opening.subject.old, opening.subject);
		ensure(isGrounded, `the file does not show the history that ${nameOf(key)} continues`);
	}
}
