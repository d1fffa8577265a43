// What manifests must meet beyond their schemas (spec/manifests.md).

const INSTANT = all(
	matching(/^\d{4}-(0[1-9]|1[0-2])-\d\dT([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?Z$/),
	rule(isOnRealDay, "on a day that exists"),
);
const HTTPS_URL = all(text(2000), rule(isHttpsUrl, "an https URL"));

function isOnRealDay(instant) {
	const [year, month, day] = instant.slice(0, 10).split("-").map(Number);
	const isLeap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
	const days = [31, isLeap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
	return day >= 1 && day <= days[month - 1];
}

function isHttpsUrl(url) {
	const authority = /^https:\/\/([^/?#\\]*)/i.exec(url.trim())?.[1] ?? "";
	const hostAndPort = authority.slice(authority.lastIndexOf("@") + 1);
	const [, host, port = ""] = /^(\[.*\]|[^:]*)(?::(\d*))?$/.exec(hostAndPort) ?? [];
	if (!host || Number(port) > 65535) return false;
	return /^\[[0-9a-f:.]+\]$/i.test(host) ? URL.canParse(`https://${host}`) : !/[\s\p{Cc}<>[\]^|]/u.test(host);
}

const isSortedSet = items => items.every((item, at) => at === 0 || items[at - 1] < item);

/** Further rules, by the name of the definition in the schemas that they apply to. */
const RULES = {
	Axis: rule(
		axis => ({ constant: "value" in axis, derived: "expression" in axis })[axis.role] ?? true,
		"given a value if constant, and an expression if derived",
	),
	Argument: rule(each => "tensor" in each !== "scalar" in each, "one of tensor and scalar"),
	Latency: rule(latency => "median" in latency || "mean" in latency, "given a median or a mean"),
	Support: rule(support => Object.values(support).every(isSortedSet), "lists of sorted sets"),
};
