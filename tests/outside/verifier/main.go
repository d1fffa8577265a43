// A second verifier for receipts and rank proofs, which follows spec/ and shares no code with kistore.
//
//	verifier -schemas spec/schemas [-key KEY]... [-min-size [ORIGIN=]N]... [-audited-by KEY]... FILE...
//
// It prints one line of JSON per file, and exits 3 unless all are accepted.
//
// What it does not check:
//   - A URL's host and port. It only looks for "https://" and something after it.
//   - Anything that needs a trust policy. It knows no maintainers of the reader's, gives no
//     evidence level but a leaf's, and does not say whether a receipt's run was removed.
//   - Whether a seal is true, which takes the logs. It reads no evidence of forks or false seals.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
)

type verdict struct {
	File     string `json:"file"`
	Intact   bool   `json:"intact"`
	Trusted  bool   `json:"trusted"`
	Accepted bool   `json:"accepted"`
	Ranks    []rank `json:"ranks"`
	Problem  string `json:"problem,omitempty"`
}

// A refusal unwinds to judge, so that each check can read as the sentence that demands it.
type refusal string

func need(holds bool, problem string) {
	if !holds {
		panic(refusal(problem))
	}
}

func judge(file string, data []byte, wanted demands) (v verdict) {
	v = verdict{File: file, Ranks: []rank{}}
	defer func() {
		if caught := recover(); caught != nil {
			problem, ok := caught.(refusal)
			if !ok {
				panic(caught)
			}
			v.Problem = string(problem)
		}
	}()
	r := readReceipt(data)
	if r.seal != nil {
		v.Ranks = r.provedRanks()
	}
	v.Intact = true
	wanted.checkTrust(r)
	v.Trusted = true
	wanted.checkSizes(r)
	wanted.checkAudits(r)
	v.Accepted = true
	return v
}

func main() {
	wanted := demands{keys: set{}, auditors: set{}}
	flag.StringVar(&schemaFolder, "schemas", "spec/schemas", "the folder of JSON Schemas")
	flag.Func("key", "a verifier key to trust", func(text string) error {
		wanted.keys[text] = true
		return nil
	})
	flag.Func("audited-by", "a verifier key that must have audited the seal", func(text string) error {
		wanted.auditors[text] = true
		return nil
	})
	flag.Func("min-size", "[ORIGIN=]N, the least size of a log; ORIGIN may be a whole key", func(text string) error {
		at := strings.LastIndex(text, "=")
		size, err := strconv.ParseUint(text[at+1:], 10, 64)
		wanted.sizes = append(wanted.sizes, leastSize{strings.TrimSuffix(text[:at+1], "="), size})
		return err
	})
	flag.Parse()
	loadSchemas()

	status, out := 0, json.NewEncoder(os.Stdout)
	for _, file := range flag.Args() {
		data, err := os.ReadFile(file)
		exitOn(err)
		v := judge(file, data, wanted)
		exitOn(out.Encode(v))
		if !v.Accepted {
			status = 3
		}
	}
	os.Exit(status)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
