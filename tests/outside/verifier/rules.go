// Groups, primary measurements and eligibility (spec/rules.md).

package main

import (
	"fmt"
	"sort"
	"strings"
)

type measurement struct {
	metric, statistic, unit string
	value                   float64
}

func (m *manifest) isRun() bool { return among(m.kind, "BenchmarkRun ServingRun") }

func (m *manifest) primary() *measurement {
	if timing := m.spec["timing"]; timing != nil {
		statistic, value := text(first(timing, "primaryStatistic")), first(timing, "latencyNs.median", "latencyNs.mean")
		if statistic == "mean" {
			value = first(timing, "latencyNs.mean", "latencyNs.median")
		}
		return &measurement{"latency", statistic, "ns", number(value)}
	}
	if o, found := first(m.spec, "measurements.*").(object); found {
		return &measurement{text(o["metric"]), text(o["statistic"]), text(o["unit"]), number(o["value"])}
	}
	return nil
}

// direction is 1 where lower is better, -1 where higher is, and 0 for an unknown unit.
func (p *measurement) direction() float64 {
	switch {
	case among(p.unit, "ns us ms s bytes kb mb gb kib mib gib cycles joules"):
		return 1
	case strings.HasSuffix(p.unit, "_s") || among(p.unit, "flops gflops tflops pflops tops gbps rps tps"):
		return -1
	}
	return 0
}

func (m *manifest) eligibleButForCorrections() bool {
	p := m.primary()
	return m.kind == "BenchmarkRun" && m.spec["status"] == "passed" && p != nil && p.direction() != 0 &&
		(p.value > 0 || !among(p.unit, "ns us ms s"))
}

func (m *manifest) implementation() any {
	return first(m.spec, "implementationDigest", "configurationDigest")
}

func (m *manifest) group() string {
	if m.kind == "ServingRun" {
		return m.servingGroup()
	}
	metric := "none"
	if p := m.primary(); p != nil {
		metric = p.metric + ":" + p.statistic + ":" + p.unit
	}
	return digestOf(object{"kind": m.kind, "metric": metric, "workload": m.spec["workloadDigest"],
		"protocol": m.spec["protocolDigest"], "environment": m.spec["environmentDigest"]})
}

func (m *manifest) servingGroup() string {
	word := func(path, otherwise string) string {
		if value := first(m.spec, path); value != nil {
			return text(value)
		}
		return otherwise
	}
	seen, metrics := set{}, []string{}
	for _, each := range list(m.spec["measurements"]) {
		if name := text(first(each, "metric")) + "·" + text(first(each, "statistic")); !seen[name] {
			seen[name], metrics = true, append(metrics, name)
		}
	}
	sort.Strings(metrics)
	return digestOf(object{
		"kind":           m.kind,
		"modelDigest":    m.spec["modelDigest"],
		"workloadDigest": m.spec["workloadDigest"],
		"qualityPolicy":  m.spec["qualityPolicy"],
		"metricSetKey":   strings.Join(metrics, ","),
		"harnessKey":     word("harness.name", "") + "/" + word("harness.version", "") + "/" + word("placement", "unspecified"),
		"topologyKey": fmt.Sprintf("%s/%s/%dx%d/%s",
			word("topology.acceleratorVendor", "unknown"), word("topology.acceleratorModel", ""),
			count(first(m.spec, "topology.acceleratorsPerNode")), count(first(m.spec, "topology.nodeCount")),
			word("topology.interconnect", "unspecified")),
	})
}
