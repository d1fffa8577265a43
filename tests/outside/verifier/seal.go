// Seals, and the ranks that a proof shows in one (spec/seals.md).

package main

const rules1, rules2 = "kistore-rules/1", "kistore-rules/2"

type seal struct {
	digest      string
	at          place
	rules       string
	inputs      map[string]*log // by origin
	maintainers []any
	top         tree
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
	Reruns      uint64  `json:"reruns"`
	Evidence    any     `json:"evidence"` // the leaf's level, and null under rules 1
}

func readSeal(subject any, at place) *seal {
	o := exactly(subject, "rules", "logs", "maintainers", "groups", "root")
	need(len(canonical(o)) <= 4<<20, "the seal is too large")
	s := &seal{digest: digestOf(o), at: at, rules: text(o["rules"]), inputs: map[string]*log{},
		maintainers: list(o["maintainers"]), top: tree{count(o["groups"]), decodeHash(text(o["root"]))}}

	for _, each := range list(o["logs"]) {
		input := exactly(each, "key", "checkpoint")
		k, note := readKey(text(input["key"])), text(input["checkpoint"])
		need(s.inputs[k.name] == nil, "two inputs have one name")
		s.inputs[k.name] = &log{k, note, k.open(note)}
	}
	checkSortedKeys(find(o, "logs.*.key"))
	checkSortedKeys(s.maintainers)
	return s
}

// Go compares UTF-8 bytes, which is the order of code points.
func checkSortedKeys(keys []any) {
	previous := ""
	for _, each := range keys {
		k := readKey(text(each))
		need(previous < k.text, "a list of keys is not sorted and distinct")
		previous = k.text
	}
}

// input gives the log as the seal has it, or nil.
func (s *seal) input(k key) *log {
	if found := s.inputs[k.name]; found != nil && found.key == k {
		return found
	}
	return nil
}

func (r *receipt) provedRanks() (ranks []rank) {
	s := r.seal
	need(s.rules == r.rules, "the seal's rules are not those of the format")
	own := s.input(s.at.log.key)
	need(own != nil && own.tree.size == s.at.index, "the seal does not cover its own log up to itself")
	if s.rules == rules2 {
		s.checkPolicy(r.policy, own)
	}
	need(len(r.ranks) == len(r.claims), "there is not one rank per claim")
	for at, claim := range r.claims {
		item, covered := exactly(r.ranks[at], "group", "run", "leader"), false
		ranks = append(ranks, s.rankOf(claim, r.manifests[claim], item))
		for _, each := range r.places[claim] {
			input := s.input(each.log.key)
			covered = covered || input != nil && (s.rules == rules1 || each.index < input.tree.size &&
				first(item, "run.credit.log") == input.key.text && first(item, "run.credit.label") == each.label)
		}
		need(covered, "a claim comes from no input of the seal, or not as it is credited")
	}
	return ranks
}

func (s *seal) rankOf(claim string, m *manifest, item object) rank {
	ofGroup, ofRun := []string{"group", "runs", "removed", "root"}, []string{"digest", "rank", "value"}
	if s.rules == rules2 {
		ofGroup = append(ofGroup, "reruns", "workloadCredit")
		ofRun = append(ofRun, "evidence", "credit", "implementationCredit")
	}
	group := provedLeaf(s.top, item["group"], ofGroup...)
	rows := tree{count(group["runs"]), decodeHash(text(group["root"]))}
	run := provedLeaf(rows, item["run"], ofRun...)
	leader := provedLeaf(rows, item["leader"], ofRun...)
	proved := rank{text(run["digest"]), text(group["group"]), count(run["rank"]), number(run["value"]),
		rows.size, count(group["removed"]), text(leader["digest"]), number(leader["value"]), 0, run["evidence"]}
	if s.rules == rules2 {
		proved.Reruns = count(group["reruns"])
	}

	need(proved.Digest == claim && m.eligibleButForCorrections(), "the row is not that of an eligible claim")
	primary := m.primary()
	need(proved.Group == m.group() && proved.Value == primary.value, "the row contradicts the claim")
	need(count(leader["index"]) == 0 && count(leader["rank"]) == 1, "the leader is not first")
	need(primary.direction()*proved.LeaderValue <= primary.direction()*proved.Value, "the leader is worse than the run")
	need(1 <= proved.Rank && proved.Rank <= count(run["index"])+1, "the rank does not fit the row's index")
	return proved
}

func provedLeaf(t tree, value any, names ...string) object {
	if o, _ := value.(object); o["alsoLoggedBy"] != nil && names[len(names)-1] == "implementationCredit" {
		names = append(names, "alsoLoggedBy")
		need(len(list(o["alsoLoggedBy"])) > 0, "a leaf's list of other logs is empty")
		for _, each := range list(o["alsoLoggedBy"]) {
			readKey(text(each))
		}
	}
	o, leaf, path := exactly(value, append(names, "index", "path")...), object{}, []string{}
	for _, name := range names {
		leaf[name] = o[name]
		switch {
		case name == "evidence":
			need(among(text(o[name]), "reported reproducible verified replicated"), "an evidence level is unknown")
		case name == "credit", among(name, "implementationCredit workloadCredit") && o[name] != nil:
			credit := exactly(o[name], "label", "log")
			need(digestForm.MatchString(text(credit["label"])), "a credit's label is no digest")
			readKey(text(credit["log"]))
		}
	}
	for _, each := range list(o["path"]) {
		path = append(path, text(each))
	}
	t.checkInclusion(leaf, count(o["index"]), path)
	return o
}
