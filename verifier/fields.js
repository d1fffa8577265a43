// What manifests must meet beyond their schemas (spec/manifests.md).

const INSTANT = all(
	matching(/^\d{4}-(0[1-9]|1[0-2])-\d\dT([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?Z$/),
	rule(isOnRealDay, "on a day that exists"),
);
const HTTPS_URL = all(text(2000), rule(isHttpsUrl, "an https URL"));

function isOnRealDay(instant) {
	const [year, month, day] = instant.slice(0, 10).split("-").map(Number);
	// The calendar repeats every 400 years, and Date.UTC takes the year 0 for 1900.
	return new Date(Date.UTC(year + 400, month - 1, day)).getUTCDate() === day;
}

function isHttpsUrl(url) {
	const authority = /^https:\/\/([^/?#\\]*)/i.exec(url.trim())?.[1] ?? "";
	const hostAndPort = authority.slice(authority.lastIndexOf("@") + 1);
	const [, host, port = ""] = /^(\[.*\]|[^:]*)(?::(\d*))?$/.exec(hostAndPort) ?? [];
	if (!host || Number(port) > 65535) return false;
	return /^\[.*\]$/.test(host) ? isIpv6(host.slice(1, -1)) : !/[\s\0-\x1f\x7f<>[\]^|]/u.test(host);
}

/** Return whether text is an address of RFC 3986. A browser's own parser takes more than that. */
function isIpv6(address) {
	const halves = address.replace(/:((25[0-5]|(2[0-4]|1\d|[1-9])?\d)(\.(?!$)|$)){4}$/, ":0:0").split("::");
	const groups = halves.filter(Boolean).flatMap(part => part.split(":"));
	const isWhole = halves.length === 2 ? groups.length < 8 : halves.length === 1 && groups.length === 8;
	return isWhole && groups.every(group => /^[0-9a-f]{1,4}$/i.test(group));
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
