// Seals, and the ranks that a proof shows in one (spec/seals.md).

package main

type seal struct {
	digest string
	at     place
	rules  string
	inputs map[string]*log // by origin
	top    tree
}

type rank struct {
	Digest      string  `json:"digest"`
	Group       string  `json:"group"`
	Rank        uint64  `json:"rank"`
	Value       float64 `json:"value"`
	Runs        uint64  `json:"runs"`
	Removed     uint64  `json:"removed"`
	Leader      string  `json:"leader"`
	LeaderValue float64 `json:"leaderValue"`
}

func readSeal(subject any, at place) *seal {
	o := exactly(subject, "rules", "logs", "maintainers", "groups", "root")
	need(len(canonical(o)) <= 4<<20, "the seal is too large")
	s := &seal{digest: digestOf(o), at: at, rules: text(o["rules"]), inputs: map[string]*log{},
		top: tree{count(o["groups"]), decodeHash(text(o["root"]))}}

	// Go compares UTF-8 bytes, which is the order of code points.
	previous := ""
	for _, each := range list(o["logs"]) {
		input := exactly(each, "key", "checkpoint")
		k, note := readKey(text(input["key"])), text(input["checkpoint"])
		need(previous < k.text && s.inputs[k.name] == nil, "the seal's inputs are not sorted and distinct")
		previous, s.inputs[k.name] = k.text, &log{k, note, k.open(note)}
	}
	previous = ""
	for _, each := range list(o["maintainers"]) {
		k := readKey(text(each))
		need(previous < k.text, "the seal's maintainers are not sorted and distinct")
		previous = k.text
	}
	return s
}

// input gives the log as the seal has it, or nil.
func (s *seal) input(l *log) *log {
	if found := s.inputs[l.key.name]; found != nil && found.key == l.key {
		return found
	}
	return nil
}

func (r *receipt) provedRanks() (ranks []rank) {
	s := r.seal
	need(s.rules == "kistore-rules/1", "the seal's rules are unknown")
	own := s.input(s.at.log)
	need(own != nil && own.tree.size == s.at.index, "the seal does not cover its own log up to itself")
	need(len(r.ranks) == len(r.claims), "there is not one rank per claim")
	for at, claim := range r.claims {
		covered := false
		for _, each := range r.places[claim] {
			covered = covered || s.input(each.log) != nil
		}
		need(covered, "a claim comes from no input of the seal")
		ranks = append(ranks, s.rankOf(claim, r.manifests[claim], exactly(r.ranks[at], "group", "run", "leader")))
	}
	return ranks
}

func (s *seal) rankOf(claim string, m *manifest, item object) rank {
	group := provedLeaf(s.top, item["group"], "group", "runs", "removed", "root")
	rows := tree{count(group["runs"]), decodeHash(text(group["root"]))}
	run := provedLeaf(rows, item["run"], "digest", "rank", "value")
	leader := provedLeaf(rows, item["leader"], "digest", "rank", "value")
	proved := rank{text(run["digest"]), text(group["group"]), count(run["rank"]), number(run["value"]),
		rows.size, count(group["removed"]), text(leader["digest"]), number(leader["value"])}

	need(proved.Digest == claim && m.eligibleButForCorrections(), "the row is not that of an eligible claim")
	primary := m.primary()
	need(proved.Group == m.group() && proved.Value == primary.value, "the row contradicts the claim")
	need(count(leader["index"]) == 0 && count(leader["rank"]) == 1, "the leader is not first")
	need(primary.direction()*proved.LeaderValue <= primary.direction()*proved.Value, "the leader is worse than the run")
	need(1 <= proved.Rank && proved.Rank <= count(run["index"])+1, "the rank does not fit the row's index")
	return proved
}

func provedLeaf(t tree, value any, names ...string) object {
	o, leaf, path := exactly(value, append(names, "index", "path")...), object{}, []string{}
	for _, name := range names {
		leaf[name] = o[name]
	}
	for _, each := range list(o["path"]) {
		path = append(path, text(each))
	}
	t.checkInclusion(leaf, count(o["index"]), path)
	return o
}
