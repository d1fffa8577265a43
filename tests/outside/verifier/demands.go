// What a reader asks of an intact file: trust, sizes and audits (spec/receipts.md, spec/seals.md).

package main

type leastSize struct {
	origin string // empty for the default
	size   uint64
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
	sizes, byDefault := map[string]uint64{}, []string{}
	if r.seal != nil {
		for origin, input := range r.seal.inputs {
			sizes[origin] = input.tree.size
		}
		byDefault = []string{r.seal.at.log.key.name}
	} else {
		for origin, l := range r.logs {
			if d.keys[l.key.text] {
				sizes[origin], byDefault = l.tree.size, append(byDefault, origin)
			}
		}
	}
	for _, least := range d.sizes {
		origins := []string{least.origin}
		if least.origin == "" {
			origins = byDefault
		}
		for _, origin := range origins {
			need(sizes[origin] >= least.size, origin+" is smaller than demanded")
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
