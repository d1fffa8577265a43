// Which manifests are valid, and what they refer to (spec/manifests.md).

package main

import (
	"regexp"
	"strings"
	"time"
)

var (
	usersVersion = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,99}/[a-z0-9._-]{1,40}$`)
	usersKind    = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,63}$`)
	instant      = regexp.MustCompile(`^\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?Z$`)
	httpsURL     = regexp.MustCompile(`^[\s\p{Z}]*(?i:https)://.`)
)

// For each kind, the members of `spec` that refer to a manifest, and the kinds that they call for.
var references = map[string]map[string]string{
	"BenchmarkRun": {
		"implementationDigest": "ImplementationRevision Candidate",
		"workloadDigest":       "WorkloadCase WorkloadSuite Task",
		"protocolDigest":       "BenchmarkProtocol",
		"environmentDigest":    "ExecutionEnvironment",
	},
	"ImplementationRevision": {
		"operation.specDigest":       "OperationSpec",
		"projectRevision.treeDigest": "SourceTree",
	},
	"WorkloadCase":  {"operationSpecDigest": "OperationSpec"},
	"WorkloadSuite": {"operationSpecDigest": "OperationSpec"},
	"ServingRun": {
		"modelDigest":         "ModelRevision",
		"configurationDigest": "ServingConfiguration",
		"workloadDigest":      "ServingWorkload",
	},
	"ServingConfiguration": {"stackDigest": "ServingStackRevision"},
}

var artifacts = map[string][]string{
	"BenchmarkRun":           {"timing.rawSamples.digest", "evidence.rawSamples.digest", "evidence.logs.digest"},
	"ImplementationRevision": {"source.contentDigest", "licensing.evidence.digest"},
	"Candidate":              {"sources.*"},
	"SourceTree":             {"sources.*"},
	"OperationSpec":          {"reference.artifact.digest"},
	"WorkloadCase":           {"tensors.*.data.artifact.digest"},
	"ServingWorkload":        {"dataset.digest", "tokens.prompt.artifactDigest", "tokens.output.artifactDigest"},
}

var urls = []string{"repository", "homepage", "harness.repository", "evidence.harness.repository",
	"project.repository", "projectRevision.repository", "buildVariants.*.install.repository"}

type manifest struct {
	kind  string
	users bool
	spec  object
}

func readManifest(subject, label any) *manifest {
	o := exactly(subject, "apiVersion", "kind", "spec")
	version, kind := text(o["apiVersion"]), text(o["kind"])
	m := &manifest{kind: kind, spec: members(o["spec"])}
	m.users = !strings.HasPrefix(version, "kernelindex.dev/") && !strings.HasPrefix(version, "kistore/")

	need(len(canonical(label)) <= 2<<20 && fitsSchema(label, "Label"), "a label is invalid")
	metadata := members(label)["metadata"]
	need(len(canonical(o)) <= 1<<20, "a manifest is too large")
	checkURLs(metadata, "sourceRefs.*.url")

	builtIn := schemas[kind] != nil && kind != "Label"
	if m.users {
		need(usersVersion.MatchString(version) && usersKind.MatchString(kind) && !builtIn,
			"a manifest of a user's kind is invalid")
		return m
	}
	whole := object{"apiVersion": version, "kind": kind, "metadata": metadata, "spec": m.spec}
	need(builtIn && fitsSchema(whole, kind), "a manifest does not fit its schema")
	m.checkBeyondSchema()
	m.checkNormalForm()
	return m
}

func checkURLs(value any, paths ...string) {
	for _, path := range paths {
		for _, url := range find(value, path) {
			need(httpsURL.MatchString(text(url)), "a URL is not https")
		}
	}
}

func checkInstant(spelled string) {
	need(instant.MatchString(spelled), "not an instant")
	_, err := time.Parse("2006-01-02", spelled[:10])
	need(err == nil, "a date does not exist")
}

func (m *manifest) checkBeyondSchema() {
	walk(m.spec, func(value any) { need(value != nil, "a manifest holds null") })
	checkURLs(m.spec, urls...)
	for _, observed := range find(m.spec, "observedAt") {
		checkInstant(text(observed))
	}
	for _, latency := range find(m.spec, "timing.latencyNs") {
		need(first(latency, "median", "mean") != nil, "a latency has neither median nor mean")
	}
	if m.kind != "OperationSpec" {
		return
	}
	for _, axis := range find(m.spec, "axes.*") {
		a := members(axis)
		need((a["role"] != "constant" || has(a, "value")) && (a["role"] != "derived" || has(a, "expression")),
			"an axis lacks what its role needs")
	}
	for _, argument := range append(find(m.spec, "inputs.*"), find(m.spec, "outputs.*")...) {
		a := members(argument)
		need(has(a, "tensor") != has(a, "scalar"), "an argument is not either a tensor or a scalar")
	}
}

func (m *manifest) checkNormalForm() {
	walk(first(m.spec, "timing.latencyNs", "measurement.warmupDuration"), func(duration any) {
		_, isText := duration.(string)
		need(!isText, "a duration is text")
	})
	for _, each := range find(m.spec, "support.*") {
		words := list(each)
		for at := 1; at < len(words); at++ {
			need(beforeInUTF16(text(words[at-1]), text(words[at])), "a support list is not a sorted set")
		}
	}
}

// named gives the digests of the manifests among `held` that it refers to, and of its artifacts.
func (m *manifest) named(held map[string]*manifest) (manifests, files []string) {
	if m.users {
		walk(m.spec, func(value any) {
			if digest, _ := value.(string); digestForm.MatchString(digest) {
				files = append(files, digest)
				if held[digest] != nil {
					manifests = append(manifests, digest)
				}
			}
		})
	}
	for path, kinds := range references[m.kind] {
		if digest, _ := first(m.spec, path).(string); held[digest] != nil && among(held[digest].kind, kinds) {
			manifests = append(manifests, digest)
		}
	}
	for _, path := range artifacts[m.kind] {
		for _, digest := range find(m.spec, path) {
			files = append(files, text(digest))
		}
	}
	return manifests, files
}
