// Manifests and labels: their validity, and what they refer to (spec/manifests.md).

const MANIFEST = object({ apiVersion: TEXT, kind: TEXT, spec: OBJECT });
const USERS_MANIFEST = openObject({
	apiVersion: matching(
		/^(?!kernelindex\.dev\/|kistore\/)[a-z0-9][a-z0-9.-]{0,99}\/[a-z0-9._-]{1,40}$/,
	),
	kind: matching(/^[A-Z][A-Za-z0-9]{0,63}$/),
});

/** Return the `apiVersion` of a built-in kind, and undefined for any other. */
const versionOf = kind => Object.keys(SPECS).find(version => Object.hasOwn(SPECS[version], kind));
const isUsers = manifest => !versionOf(manifest.kind);
const isClaimable = manifest => isRun(manifest) || isUsers(manifest);

/** Refuse an entry of a manifest that is not accepted. */
async function checkManifest({ subject, about }) {
	await fit(subject, MANIFEST, "subject");
	const version = versionOf(subject.kind);
	const shape = version ? openObject({ apiVersion: oneOf(version), spec: SPECS[version][subject.kind] }) : USERS_MANIFEST;
	await fit(subject, shape, "subject");
	await fit(about, LABEL, "about");
	checkLimits(subject, "manifest", 2 ** 20);
	checkLimits(about, "label", 2 ** 21);
}

/** Return the references of a built-in kind by role: each a digest, and the kinds it may name. */
function referencesOf({ kind, spec }) {
	switch (kind) {
		case "BenchmarkRun":
			return {
				implementation: [spec.implementationDigest, "ImplementationRevision", "Candidate"],
				workload: [spec.workloadDigest, "WorkloadCase", "WorkloadSuite", "Task"],
				protocol: [spec.protocolDigest, "BenchmarkProtocol"],
				environment: [spec.environmentDigest, "ExecutionEnvironment"],
			};
		case "ImplementationRevision":
			return {
				operation: [spec.operation.specDigest, "OperationSpec"],
				tree: [spec.projectRevision.treeDigest, "SourceTree"],
			};
		case "WorkloadCase":
		case "WorkloadSuite":
			return { operation: [spec.operationSpecDigest, "OperationSpec"] };
		case "ServingRun":
			return {
				model: [spec.modelDigest, "ModelRevision"],
				implementation: [spec.configurationDigest, "ServingConfiguration"],
				workload: [spec.workloadDigest, "ServingWorkload"],
			};
		case "ServingConfiguration":
			return { stack: [spec.stackDigest, "ServingStackRevision"] };
		default:
			return {};
	}
}

/** Return the manifests among `held` that a manifest of a built-in kind refers to, by role. */
function linkedTo(manifest, held) {
	const found = {};
	for (const [role, [digest, ...kinds]] of Object.entries(referencesOf(manifest))) {
		if (kinds.includes(held.get(digest)?.kind)) found[role] = held.get(digest);
	}
	return found;
}

/** Return the digests of the artifacts that a manifest of a built-in kind names. */
function artifactsOf({ spec }) {
	const named = [
		...[spec.timing?.rawSamples, spec.evidence?.rawSamples, spec.evidence?.logs],
		...[spec.licensing?.evidence, spec.reference?.artifact, spec.dataset],
		...Object.values(spec.tensors ?? {}).map(tensor => tensor.data?.artifact),
	];
	return [
		...named.map(artifact => artifact?.digest),
		...Object.values(spec.tokens ?? {}).map(tokens => tokens.artifactDigest),
		...Object.values(spec.sources ?? {}),
		spec.source?.contentDigest,
	].filter(Boolean);
}

/** Return all string values in a value. A user's kind refers to whichever of them are digests. */
function stringsIn(value) {
	if (typeof value === "string") return [value];
	return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

/** Return the digests in the text of a task's parameters, or of a candidate's config. */
function settingsOf({ kind, spec }) {
	const settings = { Task: spec.parameters, Candidate: spec.config }[kind] ?? {};
	return Object.values(settings).join().match(/sha256:[0-9a-f]{64}/g) ?? [];
}

/** Return a manifest and those in `held` that it leads to, by references and by what `more` gives. */
function reachedFrom(start, held, more = () => []) {
	// A Set's loop also visits what is added on the way.
	const reached = new Set([start]);
	for (const each of reached) {
		const linked = isUsers(each) ? [] : Object.values(linkedTo(each, held));
		const named = (isUsers(each) ? stringsIn(each.spec) : more(each)).map(digest => held.get(digest));
		for (const other of [...linked, ...named]) if (other) reached.add(other);
	}
	return [...reached];
}

/** Return the manifests in `held` that one rests on. */
const upstreamOf = (manifest, held) => reachedFrom(manifest, held, settingsOf).slice(1);
