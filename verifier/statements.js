// The validity of signed statements (spec/statements.md).

const NOTE = text(2000);
const ATTESTED = oneOf("reproduced", "could_not_reproduce", "environment_note", "regression_observed");
const REPORTED = oneOf("incorrect_result", "wrong_attribution", "license_issue", "comparability", "other");

/** For each type, the members that its predicate must have, and those that it may have. */
const PREDICATES = {
	attestation: [
		{ type: ATTESTED, note: NOTE },
		{ link: HTTPS_URL, value: NUMBER, unit: TOKEN, environment: NOTE },
	],
	report: [{ reason: REPORTED, note: NOTE }],
	rerun: [{ run: DIGEST }, { note: NOTE }],
	retraction: [{}, { reason: NOTE, upstreamAt: text(100) }],
	supersession: [{ run: DIGEST }, { reason: NOTE }],
	cancellation: [{}, { reason: NOTE }],
	redaction: [{}, { reason: NOTE }],
	audit: [{}],
};

const STATEMENT = openObject({
	_type: oneOf("https://in-toto.io/Statement/v1"),
	subject: list(openObject({ digest: openObject({ sha256: matching(/^[0-9a-f]{64}$/) }) }), 1, 1),
	predicateType: oneOf(...Object.keys(PREDICATES).map(type => `urn:kistore:${type}:v1`)),
	predicate: openObject({ author: all(text(500), KEY), at: INSTANT }),
});
const MAX_STATEMENT_BYTES = 65536;

const CORRECTIONS = ["retraction", "supersession"];

/** Return the statement of an accepted entry. `says` has only the members that its type has. */
async function readStatement({ subject: statement, about, digest, log, index }) {
	await fit(statement, STATEMENT, "subject");
	await fit(about, object({ sig: base64Of(64) }, { payload: TEXT }), "about");
	checkLimits(statement, "statement", MAX_STATEMENT_BYTES);
	const { predicate } = statement;
	const type = statement.predicateType.split(":")[2];
	const subject = `sha256:${statement.subject[0].digest.sha256}`;
	await fit(predicate, openObject(...PREDICATES[type]), "subject.predicate");
	const names = PREDICATES[type].flatMap(Object.keys).filter(name => name in predicate);
	const says = Object.fromEntries(names.map(name => [name, predicate[name]]));
	ensure("value" in says === "unit" in says, "the statement needs both a value and a unit, or neither");
	ensure(says.run !== subject, "the statement names its own subject");

	const payload = signedPayload(statement, about);
	const header = `DSSEv1 28 application/vnd.in-toto+json ${payload.length} `;
	const isSigned = await isSignedBy(predicate.author, fromBase64(about.sig), header, payload);
	ensure(isSigned, "the statement's signature is false");
	const { author, at } = predicate;
	const held = await fit(predicate.held, map(KEY, COUNT), "held").then(() => predicate.held, () => ({}));
	return { digest, type, subject, author, at, says, held, log, index };
}

function signedPayload(statement, about) {
	const plain = canonical(statement);
	if (about.payload === undefined) return utf8(plain);
	const payload = fromBase64(about.payload);
	ensure(payload && payload.length <= MAX_STATEMENT_BYTES, "the signed payload is malformed");
	const spelled = new TextDecoder("utf-8", { ignoreBOM: true }).decode(payload);
	const isOtherSpelling = hex(utf8(spelled)) === hex(payload) && spelled !== plain;
	const fault = "the signed payload is not another spelling of the statement";
	ensure(isOtherSpelling && canonical(parseJson(spelled)) === plain, fault);
	return payload;
}
