// What belongs to a receipt's claims (spec/receipts.md, spec/seals.md).

package main

func (r *receipt) checkBelonging() {
	context, reruns, files, said := set{}, set{}, set{}, set{}
	var reach func(string)
	reach = func(digest string) {
		if context[digest] {
			return
		}
		context[digest] = true
		manifests, named := r.manifests[digest].named(r.manifests)
		for _, each := range named {
			files[each] = true
		}
		for _, each := range manifests {
			reach(each)
		}
	}
	claimedRuns := set{}
	for _, claim := range r.claims {
		reach(claim)
		claimedRuns[claim] = r.manifests[claim].isRun()
	}

	for digest, s := range r.statements {
		if claimedRuns[s.subject] && among(s.kind, "attestation report rerun retraction supersession") {
			said[digest] = true
			if s.kind == "rerun" && repeats(r.manifests[s.run], r.manifests[s.subject]) {
				reruns[s.run] = true
			}
		}
	}
	for digest, s := range r.statements {
		if reruns[s.subject] && among(s.kind, "retraction supersession") ||
			r.seal != nil && s.kind == "audit" && s.subject == r.seal.digest {
			said[digest] = true
		}
	}

	for digest, s := range r.statements {
		need(said[digest] || s.kind == "cancellation" && said[s.subject], "a statement belongs to no claim")
	}
	for digest := range r.manifests {
		need(context[digest] || reruns[digest], "a manifest belongs to no claim")
	}
	for digest := range r.files {
		need(files[digest], "a file belongs to no claim")
	}
}

func repeats(rerun, claim *manifest) bool {
	return rerun != nil && rerun.isRun() && rerun.group() == claim.group() &&
		rerun.implementation() == claim.implementation()
}
