// Keys, checkpoints, inclusion proofs and entries (spec/log.md).

package main

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	keyName       = regexp.MustCompile(`^[^\p{Z}\x00-\x1f\x{85}+]+$`)
	signatureLine = regexp.MustCompile(`^— ([^ ]+) ([^ ]+)$`)
	entryTime     = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d{1,9})?)?Z$`)
	digestForm    = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

func hash(data string) string {
	sum := sha256.Sum256([]byte(data))
	return string(sum[:])
}

func decode(spelled string) string {
	data, err := base64.StdEncoding.DecodeString(spelled)
	need(err == nil && base64.StdEncoding.EncodeToString(data) == spelled, "not canonical base64")
	return string(data)
}

func decodeHash(spelled string) string {
	data := decode(spelled)
	need(len(data) == 32, "a hash does not have 32 bytes")
	return data
}

func decimal(spelled string) uint64 {
	n, err := strconv.ParseUint(spelled, 10, 64)
	need(err == nil && n < 1e19 && strconv.FormatUint(n, 10) == spelled, "not a plain decimal number")
	return n
}

type key struct{ text, name, id, public string }

func readKey(spelled string) key {
	parts := strings.SplitN(spelled, "+", 3)
	need(len(parts) == 3 && keyName.MatchString(parts[0]), "not a verifier key")
	data := decode(parts[2])
	need(len(data) == 33 && data[0] == 1, "not an Ed25519 key")
	id := hash(parts[0] + "\n" + data)[:4]
	need(parts[1] == fmt.Sprintf("%x", id), "a key has the wrong id")
	return key{spelled, parts[0], id, data[1:]}
}

func (k key) signed(message, signature string) bool {
	return ed25519.Verify([]byte(k.public), []byte(message), []byte(signature))
}

type tree struct {
	size uint64
	root string
}

func (k key) open(note string) tree {
	control := func(c rune) bool { return c < 0x20 && c != '\n' }
	need(len(note) <= 1<<20 && utf8.ValidString(note) && strings.IndexFunc(note, control) < 0,
		"a checkpoint is not plain text")
	blank := strings.LastIndex(note, "\n\n")
	need(blank >= 0 && blank+2 < len(note) && strings.HasSuffix(note, "\n"), "not a signed note")
	body, signatures := note[:blank+1], strings.Split(note[blank+2:len(note)-1], "\n")
	need(len(signatures) <= 100, "a checkpoint has too many signatures")

	signed := false
	for _, line := range signatures {
		parts := signatureLine.FindStringSubmatch(line)
		need(parts != nil && keyName.MatchString(parts[1]), "not a signature line")
		data := decode(parts[2])
		need(len(data) > 4, "not a signature line")
		if parts[1] == k.name && data[:4] == k.id {
			need(k.signed(body, data[4:]), "a checkpoint's signature is false")
			signed = true
		}
	}
	need(signed, "a checkpoint is not signed by its key")

	lines := strings.Split(body, "\n")
	need(len(lines) > 3 && !strings.Contains(body, "\n\n") && lines[0] == k.name, "not a checkpoint")
	t := tree{decimal(lines[1]), decodeHash(lines[2])}
	need(t.size > 0 || t.root == hash(""), "an empty log has another root")
	return t
}

// checkInclusion follows RFC 9162, section 2.1.3.2.
func (t tree) checkInclusion(leaf any, index uint64, path []string) {
	need(index < t.size, "an index is outside its tree")
	node, last := hash("\x00"+canonical(leaf)), t.size-1
	for _, spelled := range path {
		need(last > 0, "a path is too long")
		if index&1 == 1 || index == last {
			node = hash("\x01" + decodeHash(spelled) + node)
			for index&1 == 0 && index != 0 {
				index, last = index>>1, last>>1
			}
		} else {
			node = hash("\x01" + node + decodeHash(spelled))
		}
		index, last = index>>1, last>>1
	}
	need(last == 0 && node == t.root, "a path does not lead to its root")
}

// checkEntry gives the entry's type and the digest of its subject.
func checkEntry(entry, subject, about any) (string, string) {
	e := exactly(entry, "about", "at", "subject", "type")
	need(entryTime.MatchString(text(e["at"])), "an entry's time is malformed")
	need(e["subject"] == digestOf(subject), "an entry names another subject")
	need(about == nil && e["about"] == nil || about != nil && e["about"] == digestOf(about),
		"an entry is about something else")
	return text(e["type"]), text(e["subject"])
}
