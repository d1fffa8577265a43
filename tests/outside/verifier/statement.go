// Which statements are accepted (spec/statements.md).

package main

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	predicateType = regexp.MustCompile(`^urn:kistore:([a-z]+):v1$`)
	unitForm      = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
)

// The further members of each type's predicate. Those that end in "?" are optional.
var predicates = map[string]string{
	"attestation":  "type note link? value? unit? environment?",
	"report":       "reason note",
	"rerun":        "run note?",
	"retraction":   "reason? upstreamAt?",
	"supersession": "run reason?",
	"cancellation": "reason?",
	"redaction":    "reason?",
	"audit":        "",
}

type statement struct{ kind, subject, author, run string }

func readStatement(payload, signature any) *statement {
	o := members(payload)
	kind := predicateType.FindStringSubmatch(text(o["predicateType"]))
	need(o["_type"] == "https://in-toto.io/Statement/v1" && kind != nil, "not a statement")
	need(len(list(o["subject"])) == 1, "a statement has not exactly one subject")
	predicate := members(o["predicate"])
	author := readKey(text(predicate["author"]))
	s := &statement{kind: kind[1], author: author.text, subject: "sha256:" + text(first(o, "subject.*.digest.sha256"))}
	need(digestForm.MatchString(s.subject), "a statement's subject is no digest")
	s.readPredicate(predicate)
	checkSignature(author, canonical(o), members(signature))
	return s
}

func (s *statement) readPredicate(predicate object) {
	further, known := predicates[s.kind]
	need(known, "a statement's type is unknown")
	need(len(units(s.author)) <= 500, "an author's key is too long")
	checkInstant(text(predicate["at"]))
	for _, listed := range strings.Fields(further) {
		name := strings.TrimSuffix(listed, "?")
		if name != listed && !has(predicate, name) {
			continue
		}
		value, valid := predicate[name], true
		switch {
		case name == "run":
			s.run = text(value)
			valid = digestForm.MatchString(s.run) && s.run != s.subject
		case name == "type":
			valid = among(value, "reproduced could_not_reproduce environment_note regression_observed")
		case name == "reason" && s.kind == "report":
			valid = among(value, "incorrect_result wrong_attribution license_issue comparability other")
		case name == "value":
			_, valid = value.(float64)
		case name == "unit":
			valid = unitForm.MatchString(text(value))
		case name == "upstreamAt":
			valid = len(units(text(value))) <= 100
		default:
			valid = len(units(text(value))) <= 2000
		}
		need(valid, "a statement has an invalid "+name)
	}
	if s.kind == "attestation" {
		checkURLs(predicate, "link")
		need(has(predicate, "value") == has(predicate, "unit"), "a value and its unit go together")
	}
}

func checkSignature(author key, payload string, signature object) {
	signed := payload
	if has(signature, "payload") {
		signed = decode(text(exactly(signature, "sig", "payload")["payload"]))
		need(signed != payload && canonical(parse([]byte(signed))) == payload, "other bytes were signed")
	} else {
		exactly(signature, "sig")
	}
	need(len(signed) <= 65536 && len(payload) <= 65536, "a statement is too large")
	message := fmt.Sprintf("DSSEv1 28 application/vnd.in-toto+json %d %s", len(signed), signed)
	need(author.signed(message, decode(text(signature["sig"]))), "a statement's signature is false")
}
