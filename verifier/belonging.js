// What a file may have besides its claims (spec/receipts.md, "Checking").

const ABOUT_RUNS = ["attestation", "report", "rerun", ...CORRECTIONS];

/** Refuse a file with a manifest, statement or artifact that belongs to none of its claims. */
function checkBelonging({ claims, manifests, statements, statementsAbout, seal, artifacts }) {
	// A Set's loop also visits what is added on the way.
	const reached = new Set(claims);
	const named = new Set();
	for (const manifest of reached) {
		const isUsers = !isBuiltIn(manifest.kind);
		const digests = isUsers ? stringsIn(manifest.spec) : artifactsOf(manifest);
		const linked = isUsers ? digests.map(each => manifests.get(each)) : linkedTo(manifest, manifests);
		for (const digest of digests) named.add(digest);
		for (const other of Object.values(linked)) if (other) reached.add(other);
	}

	const said = new Set(seal ? statementsAbout(seal.digest, "audit") : []);
	for (const claim of claims.filter(isRun)) {
		for (const statement of statementsAbout(claim.digest, ...ABOUT_RUNS)) {
			said.add(statement);
			const rerun = statement.type === "rerun" && manifests.get(statement.says.run);
			if (!rerun || !isRepeatOf(claim, rerun)) continue;
			reached.add(rerun);
			for (const each of statementsAbout(rerun.digest, ...CORRECTIONS)) said.add(each);
		}
	}
	for (const { digest } of [...said]) {
		for (const each of statementsAbout(digest, "cancellation")) said.add(each);
	}

	const [stray] = [
		...[...manifests.values()].filter(each => !reached.has(each)).map(each => each.digest),
		...statements.filter(each => !said.has(each)).map(each => each.digest),
		...artifacts.filter(digest => !named.has(digest)),
	];
	ensure(!stray, `${stray} belongs to none of the claims`);
}
