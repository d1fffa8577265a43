// A run's group, objectives and eligibility (spec/rules.md).

const words = line => line.split(" ");
const TIME_UNITS = words("ns us ms s");
const LOWER_UNITS = [...TIME_UNITS, ...words("bytes kb mb gb kib mib gib cycles joules")];
const HIGHER_UNITS = words("flops gflops tflops pflops tops gbps rps tps");
const LOWER_METRICS = words("ttft_ms tpot_ms itl_ms e2e_latency_ms error_rate");
const HIGHER_METRICS = words(
	"request_throughput_rps output_token_throughput_tps token_throughput_tps goodput",
);

const isRun = manifest => ["BenchmarkRun", "ServingRun"].includes(manifest?.kind);

/** Return a run's group, its primary measurement if any, its costs, and its reasons not to rank. */
function standingOf({ kind, spec }) {
	return kind === "BenchmarkRun" ? benchmarkStanding(spec) : servingStanding(spec);
}

function primaryMeasurement({ timing, measurements }) {
	if (!timing) return measurements?.[0] ?? null;
	const { primaryStatistic: statistic, latencyNs: { mean, median } } = timing;
	const value = statistic === "mean" ? (mean ?? median) : (median ?? mean);
	return { metric: "latency", statistic, unit: "ns", value };
}

/** Return what to multiply a value by so that lower is better, or 0 if the unit alone does not tell. */
function evidentSign(unit) {
	if (LOWER_UNITS.includes(unit)) return 1;
	return unit.endsWith("_s") || HIGHER_UNITS.includes(unit) ? -1 : 0;
}

const STATED_DIRECTION = /(?<=.)_(lower|higher)$/;

/** Return the sign that a unit has under rules 2, where it may state its direction. */
const costSign = unit => evidentSign(unit) || { lower: 1, higher: -1 }[STATED_DIRECTION.exec(unit)?.[1]];

async function benchmarkStanding(spec) {
	const primary = primaryMeasurement(spec);
	const group = await digestOfJson({
		kind: "BenchmarkRun",
		workload: spec.workloadDigest,
		protocol: spec.protocolDigest,
		environment: spec.environmentDigest,
		metric: primary ? `${primary.metric}:${primary.statistic}:${primary.unit}` : "none",
	});
	const reasons = [
		spec.status !== "passed" && `STATUS_${spec.status.toUpperCase()}`,
		!primary && "MISSING_PRIMARY_METRIC",
		primary && !costSign(primary.unit) && "UNKNOWN_DIRECTION",
		TIME_UNITS.includes(primary?.unit) && primary.value <= 0 && "NON_POSITIVE_VALUE",
	];
	const costs = primary ? [primary.value * costSign(primary.unit)] : [];
	return { group, primary, costs, reasons: reasons.filter(Boolean) };
}

async function servingStanding(spec) {
	const { modelDigest, workloadDigest, qualityPolicy, harness, topology, measurements } = spec;
	const nameOfMetric = each => `${each.metric}·${each.statistic}`;
	const names = measurements.map(nameOfMetric);
	const group = await digestOfJson({
		...{ kind: "ServingRun", modelDigest, workloadDigest, qualityPolicy },
		harnessKey: [harness.name, harness.version, spec.placement ?? "unspecified"].join("/"),
		topologyKey: [
			topology.acceleratorVendor ?? "unknown",
			topology.acceleratorModel,
			`${topology.acceleratorsPerNode}x${topology.nodeCount}`,
			topology.interconnect ?? "unspecified",
		].join("/"),
		metricSetKey: unique(names).sort(byCodePoint).join(","),
	});
	const objectives = measurements
		.filter((each, at) => names.indexOf(nameOfMetric(each)) === at)
		.filter(({ metric }) => LOWER_METRICS.includes(metric) || HIGHER_METRICS.includes(metric));
	const reasons = [
		spec.status !== "valid" && `STATUS_${spec.status.toUpperCase()}`,
		!objectives.length && "UNKNOWN_DIRECTION",
		objectives.some(each => each.metric.endsWith("_ms") && each.value <= 0) && "NON_POSITIVE_VALUE",
	];
	const primary = objectives.length === 1 ? objectives[0] : null;
	objectives.sort((a, b) => byCodePoint(nameOfMetric(a), nameOfMetric(b)));
	const costs = objectives.map(({ metric, value }) => (LOWER_METRICS.includes(metric) ? value : -value));
	return { group, primary, costs, reasons: reasons.filter(Boolean) };
}

/** Return whether `other` is a run of the same group and implementation as the run `claim`. */
function isRepeatOf(claim, other) {
	const implementation = run => referencesOf(run).implementation[0];
	return other?.group === claim.group && implementation(other) === implementation(claim);
}
