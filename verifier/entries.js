// An entry with its objects and its proof, as a receipt has it (spec/receipts.md).

const PROVED_ENTRY = object({
	subject: ANY,
	about: ANY,
	entry: object({
		type: matching(/^[a-z][a-z0-9_./-]{0,63}$/),
		subject: DIGEST,
		about: nullable(DIGEST),
		at: matching(/^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d{1,9})?)?Z$/),
	}),
	proof: TEXT,
});

/** Return an entry's facts, once its digests and its path hold.

`checkpointFor` takes the note in the proof, and returns it opened.
*/
async function readEntry({ subject, about, entry, proof }, checkpointFor) {
	ensure(entry.subject === (await digestOfJson(subject)), "its subject has another digest");
	const aboutDigest = about === null ? null : await digestOfJson(about);
	ensure(entry.about === aboutDigest, "its `about` has another digest");

	const cut = proof.indexOf("\n\n");
	const [header, position, ...path] = proof.slice(0, cut).split("\n");
	const digits = /^index (0|[1-9][0-9]*)$/.exec(position)?.[1];
	ensure(cut > 0 && header === "c2sp.org/tlog-proof@v1" && digits, "its proof is malformed");
	await fit(path, list(HASH, 0, 64), "its path");
	const checkpoint = await checkpointFor(proof.slice(cut + 2));
	const index = Number(digits);
	const fault = `the proof does not put the entry at ${index} of ${checkpoint.size}`;
	ensure(await isIncluded(entry, index, path, checkpoint), fault);
	const { type, at } = entry;
	return { type, at, digest: entry.subject, aboutDigest, subject, about, log: checkpoint.key, index };
}
