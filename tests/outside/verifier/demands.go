// What a reader asks of an intact file: trust, sizes and audits (spec/receipts.md, spec/seals.md).

package main

import "strings"

type leastSize struct {
	log  string // an origin, a verifier key, or empty for the default
	size uint64
}

type demands struct {
	keys, auditors set
	sizes          []leastSize
}

func (d demands) checkTrust(r *receipt) {
	if r.seal != nil {
		need(d.keys[r.seal.at.log.key.text], "the seal's log is not trusted")
		return
	}
	for _, claim := range r.claims {
		trusted := false
		for _, each := range r.places[claim] {
			trusted = trusted || d.keys[each.log.key.text]
		}
		need(trusted, "a claim comes from no trusted log")
	}
}

func (d demands) checkSizes(r *receipt) {
	logs, known := r.logs, set{}
	if r.seal != nil {
		logs = r.seal.inputs
	}
	for given := range d.keys {
		origin, _, _ := strings.Cut(given, "+")
		known[origin] = true
	}
	sizes, byDefault := map[string]uint64{}, []string{}
	for origin, l := range logs {
		// An input's key need not be given, but a namesake of a given key does not get its origin.
		if d.keys[l.key.text] || r.seal != nil {
			sizes[l.key.text] = l.tree.size
		}
		if d.keys[l.key.text] || r.seal != nil && !known[origin] {
			sizes[origin], byDefault = l.tree.size, append(byDefault, origin)
		}
	}
	if r.seal != nil {
		byDefault = []string{r.seal.at.log.key.name}
	}
	for _, least := range d.sizes {
		names := []string{least.log}
		if least.log == "" {
			names = byDefault
		}
		for _, name := range names {
			need(sizes[name] >= least.size, name+" is smaller than demanded")
		}
	}
}

func (d demands) checkAudits(r *receipt) {
	audited := set{}
	for digest, s := range r.statements {
		if r.seal != nil && s.kind == "audit" && s.subject == r.seal.digest && !r.cancelled(digest) {
			audited[s.author] = true
		}
	}
	for auditor := range d.auditors {
		need(audited[auditor], "there is no live audit by "+auditor)
	}
}

// Only its author can cancel a statement here, since this verifier takes no maintainers.
func (r *receipt) cancelled(digest string) bool {
	for _, s := range r.statements {
		if s.kind == "cancellation" && s.subject == digest && s.author == r.statements[digest].author {
			return true
		}
	}
	return false
}
