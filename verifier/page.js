// Connects the form to the verifier.

const form = document.querySelector("form");
const output = document.querySelector("#verdict");

/** The file to check: its `blob`, and the `run` that it must be about if a link named one. */
let chosen = null;
let latestCheck = 0;

function choose(blob, name, run) {
	chosen = blob && { blob, run };
	document.querySelector("#chosen").textContent = safe(name);
	return check();
}

/** Show the verdict for what the form now has. A slower, earlier check must not replace it. */
async function check() {
	const thisCheck = ++latestCheck;
	output.replaceChildren();
	const shown = await outcome().catch(error =>
		notChecked(error instanceof Refusal ? error.message : `Nothing was checked: ${error}`),
	);
	if (thisCheck === latestCheck) output.replaceChildren(shown);
}

function notChecked(message) {
	return Object.assign(element("h2", message), { className: "refused" });
}

async function outcome() {
	const given = chosen;
	const missing = await missingCrypto();
	ensure(!missing, missing);
	const options = await parseOptions(Object.fromEntries(new FormData(form)));
	if (!given) return "";
	if (given.blob.size > MAX_FILE_BYTES) return report(refusedVerdict(TOO_LARGE));
	const content = await given.blob.arrayBuffer().catch(() => null);
	ensure(content, "The file has changed, or cannot be read. Choose it again.");
	const verdict = await verifyFile(new Uint8Array(content), options);
	const isOtherRun = given.run && verdict.intact && verdict.claims.join() !== given.run;
	ensure(!isOtherRun, `The site sent a receipt that is not of the run ${given.run}.`);
	return report(verdict);
}

/** Take the receipt of the run that the address names, as in verify.html#run/DIGEST. */
async function openLinkedRun() {
	const digits = /^#run\/([0-9a-f]{64})$/.exec(location.hash)?.[1];
	if (!digits) return choose(null, location.hash && "The address names no run. Choose a file.");
	const path = `run/${digits}/receipt.json`;
	choose(null, `Fetching ${path}`);
	const address = location.hash;
	const blob = await fetch(path).then(response => response.ok && response.blob()).catch(() => null);
	if (chosen || location.hash !== address) return;
	choose(blob, blob ? `${path}, from this site` : `${path} cannot be fetched. Choose the file instead.`, `sha256:${digits}`);
}

function takeFiles(files) {
	if (files.length === 1) choose(files[0], files[0].name);
	else choose(null, "Give one saved file at a time.");
}

form.addEventListener("submit", event => event.preventDefault());
form.addEventListener("input", ({ target }) => {
	if (!target.files) return check();
	takeFiles(target.files);
	// Otherwise choosing a file of the same name again would go unnoticed.
	target.value = "";
});
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => {
	event.preventDefault();
	takeFiles(event.dataTransfer.files);
});
addEventListener("hashchange", openLinkedRun);
openLinkedRun();
