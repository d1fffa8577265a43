// The policy of a seal under rules 2 (spec/seals.md).

package main

import "regexp"

var tolerance = regexp.MustCompile(`^(0|[1-9]\d?)(\.\d{0,5}[1-9])?%$`)

// checkPolicy takes a proof's member `policy`, and the input that is the seal's own log.
func (s *seal) checkPolicy(item any, own *log) {
	o := exactly(item, "subject", "about", "entry", "proof")
	kind, _ := checkEntry(o["entry"], o["subject"], o["about"])
	need(kind == "policy" && o["about"] == nil, "the policy's entry is not that of a policy")
	at := locate(map[string]*log{own.key.name: own}, o["entry"], text(o["proof"]))
	need(at.index+1 == s.at.index, "the policy is not just before the seal")

	p := exactly(o["subject"], "logs", "maintainers", "runners", "tolerance", "rerunsApart", "tiesOff", "dropped")
	need(len(canonical(p)) <= 4<<20, "the policy is too large")
	need(tolerance.MatchString(text(p["tolerance"])), "the tolerance is malformed")
	as[bool](p["rerunsApart"], "a boolean")
	as[bool](p["tiesOff"], "a boolean")
	for _, runner := range list(p["runners"]) {
		text(exactly(runner, "key", "operator")["operator"])
	}
	checkSortedKeys(find(p, "runners.*.key"))
	for _, keys := range exactly(p["dropped"], "logs", "maintainers") {
		checkSortedKeys(list(keys))
	}

	seen := set{}
	for _, each := range list(p["logs"]) {
		k := readKey(text(each))
		need(s.input(k) != nil && !seen[k.text], "the policy has a log twice, or one that is no input")
		seen[k.text] = true
	}
	need(len(seen) == len(s.inputs), "the policy lacks an input")
	need(canonical(p["maintainers"]) == canonical(s.maintainers), "the policy's maintainers are not the seal's")
}
