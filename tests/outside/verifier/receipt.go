// Whether a receipt is intact (spec/receipts.md).

package main

import "strings"

type log struct {
	key  key
	note string
	tree tree
}

// A place is where an entry is in a log.
type place struct {
	log   *log
	index uint64
	label any // the entry's `about`
}

type receipt struct {
	claims     []string
	logs       map[string]*log // by origin
	manifests  map[string]*manifest
	places     map[string][]place // of manifests
	statements map[string]*statement
	files      object
	seal       *seal // only in a rank proof
	ranks      []any
	rules      string // those of a rank proof's format
	policy     any
}

func readReceipt(data []byte) *receipt {
	need(len(data) <= 128<<20, "the file is too large")
	o := members(parse(data))
	need(depth(o) <= 64, "the file nests too deeply")
	r := &receipt{logs: map[string]*log{}, manifests: map[string]*manifest{},
		places: map[string][]place{}, statements: map[string]*statement{}, files: members(o["files"])}
	names := []string{"format", "claims", "logs", "entries", "files"}
	switch text(o["format"]) {
	case "kistore rank proof 1":
		r.rules, r.ranks, names = rules1, list(o["ranks"]), append(names, "ranks")
	case "kistore rank proof 2":
		r.rules, r.ranks, r.policy, names = rules2, list(o["ranks"]), o["policy"], append(names, "ranks", "policy")
	default:
		need(o["format"] == "kistore receipt 1", "the format is unknown")
	}
	exactly(o, names...)

	for _, each := range list(o["logs"]) {
		k := readKey(text(each))
		need(r.logs[k.name] == nil, "two logs have one name")
		r.logs[k.name] = &log{key: k}
	}
	for _, each := range list(o["entries"]) {
		r.readEntry(exactly(each, "subject", "about", "entry", "proof"))
	}
	need((r.rules != "") == (r.seal != nil), "a rank proof has a seal, and a receipt has none")
	for _, l := range r.logs {
		need(l.note != "", "a log's key is not used")
	}
	for digest, content := range r.files {
		need(digestOfBytes(decode(text(content))) == digest, "a file does not have its digest")
	}
	r.readClaims(list(o["claims"]))
	r.checkBelonging()
	return r
}

func (r *receipt) readEntry(o object) {
	kind, digest := checkEntry(o["entry"], o["subject"], o["about"])
	at := locate(r.logs, o["entry"], text(o["proof"]))
	switch kind {
	case "manifest":
		for _, earlier := range r.places[digest] {
			need(earlier.log != at.log, "a manifest occurs twice from one log")
		}
		r.manifests[digest] = readManifest(o["subject"], o["about"])
		r.places[digest] = append(r.places[digest], at)
	case "statement":
		need(r.statements[digest] == nil, "a statement occurs twice")
		r.statements[digest] = readStatement(o["subject"], o["about"])
	default:
		need(kind == "seal" && o["about"] == nil && r.seal == nil, "an entry has no place in a receipt")
		r.seal = readSeal(o["subject"], at)
	}
}

func locate(logs map[string]*log, entry any, proof string) place {
	head, note, _ := strings.Cut(proof, "\n\n")
	lines := strings.Split(head, "\n")
	need(len(lines) > 1 && lines[0] == "c2sp.org/tlog-proof@v1" && strings.HasPrefix(lines[1], "index "),
		"not a tlog-proof")
	origin, _, _ := strings.Cut(note, "\n")
	l := logs[origin]
	need(l != nil, "a checkpoint has no key among the logs")
	if l.note == "" {
		l.note, l.tree = note, l.key.open(note)
	}
	need(l.note == note, "one log has two checkpoints")
	index := decimal(strings.TrimPrefix(lines[1], "index "))
	l.tree.checkInclusion(entry, index, lines[2:])
	return place{l, index, members(entry)["about"]}
}

func (r *receipt) readClaims(claims []any) {
	need(len(claims) > 0, "there is no claim")
	seen := set{}
	for _, each := range claims {
		claim := text(each)
		m := r.manifests[claim]
		need(m != nil && (m.isRun() || m.users), "a claim is no run or user's manifest among the entries")
		need(!seen[claim], "a claim occurs twice")
		seen[claim], r.claims = true, append(r.claims, claim)
	}
}
