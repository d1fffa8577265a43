// Runs the verifier of a verify.html under Node: node verifier.js PAGE
//
// Each line of input is {call, arguments} in JSON, and is answered by a line of {value} or {refused}.

const fs = require("node:fs");
const readline = require("node:readline");

globalThis.crypto ??= require("node:crypto").webcrypto;

const page = fs.readFileSync(process.argv[2], "utf8");
const [, script] = /<script id="verifier">(.*?)<\/script>/s.exec(page);
const names = [
	...["Refusal", "parseOptions", "verifyFile", "parseJson", "canonical", "checkManifest", "digestOfJson"],
	...["standingOf", "openCheckpoint", "climb", "isPrefix", "formatValue"],
];
const verifier = new Function(`${script}\nreturn { ${names} };`)();

const calls = {
	...verifier,
	verify: async (file, options) => verifier.verifyFile(Buffer.from(file, "base64"), await verifier.parseOptions(options)),
	canonicalize: (text) => verifier.canonical(verifier.parseJson(text)),
	rootOfPath: async (leaf, ...place) => (await verifier.climb(Buffer.from(leaf, "base64"), ...place))?.root,
};

async function main() {
	for await (const line of readline.createInterface({ input: process.stdin })) {
		const request = JSON.parse(line);
		try {
			console.log(JSON.stringify({ value: (await calls[request.call](...request.arguments)) ?? null }));
		} catch (error) {
			if (!(error instanceof verifier.Refusal)) throw error;
			console.log(JSON.stringify({ refused: error.message }));
		}
	}
}

main();
