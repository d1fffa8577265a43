// Strict and canonical JSON (spec/manifests.md), and access to values that refuses the wrong type.

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"sort"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

type object = map[string]any
type set = map[string]bool

var escapes = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)

// parse refuses what encoding/json would quietly mend: bad UTF-8, lone surrogates, repeated names.
func parse(data []byte) any {
	need(utf8.Valid(data) && json.Valid(data), "not JSON")
	for _, escape := range escapes.FindAllSubmatch(data, -1) {
		need(escape[1] == nil, "an unpaired surrogate")
	}
	return parseValue(json.NewDecoder(bytes.NewReader(data)))
}

func parseValue(tokens *json.Decoder) any {
	token, err := tokens.Token()
	need(err == nil, "a number is not finite")
	switch token {
	case json.Delim('{'):
		members := object{}
		for tokens.More() {
			name := text(parseValue(tokens))
			need(!has(members, name), "a name occurs twice")
			members[name] = parseValue(tokens)
		}
		tokens.Token()
		return members
	case json.Delim('['):
		items := []any{}
		for tokens.More() {
			items = append(items, parseValue(tokens))
		}
		tokens.Token()
		return items
	}
	return token
}

func canonical(value any) string {
	var parts []string
	switch v := value.(type) {
	case object:
		var names []string
		for name := range v {
			names = append(names, name)
		}
		sort.Slice(names, func(i, j int) bool { return beforeInUTF16(names[i], names[j]) })
		for _, name := range names {
			parts = append(parts, canonical(name)+":"+canonical(v[name]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range v {
			parts = append(parts, canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case string:
		return quoted(v)
	case float64:
		if v == 0 {
			return "0"
		}
	}
	// encoding/json spells numbers as ECMAScript does, but for negative zero.
	spelled, _ := json.Marshal(value)
	return string(spelled)
}

func quoted(s string) string {
	out := []byte{'"'}
	for _, c := range []byte(s) {
		if at := strings.IndexByte("\"\\\b\t\n\f\r", c); at >= 0 {
			out = append(out, '\\', `"\btnfr`[at])
		} else if c < 0x20 {
			out = fmt.Appendf(out, `\u%04x`, c)
		} else {
			out = append(out, c)
		}
	}
	return string(out) + `"`
}

func units(s string) []uint16 { return utf16.Encode([]rune(s)) }

func beforeInUTF16(left, right string) bool {
	a, b := units(left), units(right)
	for i := 0; i < len(a) && i < len(b); i++ {
		if a[i] != b[i] {
			return a[i] < b[i]
		}
	}
	return len(a) < len(b)
}

func digestOfBytes(data string) string { return fmt.Sprintf("sha256:%x", hash(data)) }
func digestOf(value any) string        { return digestOfBytes(canonical(value)) }

func as[T any](value any, name string) T {
	typed, ok := value.(T)
	need(ok, "expected "+name)
	return typed
}

func text(value any) string    { return as[string](value, "text") }
func number(value any) float64 { return as[float64](value, "a number") }
func list(value any) []any     { return as[[]any](value, "a list") }
func members(value any) object { return as[object](value, "an object") }

func count(value any) uint64 {
	n := number(value)
	need(n == math.Trunc(n) && 0 <= n && n < 1<<53, "expected a count")
	return uint64(n)
}

func has(o object, name string) bool {
	_, found := o[name]
	return found
}

func exactly(value any, names ...string) object {
	o := members(value)
	fits := len(o) == len(names)
	for _, name := range names {
		fits = fits && has(o, name)
	}
	need(fits, "expected exactly the members "+strings.Join(names, ", "))
	return o
}

func children(value any) []any {
	items, _ := value.([]any)
	o, _ := value.(object)
	for _, member := range o {
		items = append(items, member)
	}
	return items
}

// find gives the values at a dotted path, in which "*" stands for each member or item.
func find(value any, path string) (found []any) {
	name, rest, more := strings.Cut(path, ".")
	if name == "*" {
		found = children(value)
	} else if o, _ := value.(object); has(o, name) {
		found = []any{o[name]}
	}
	if !more {
		return found
	}
	var deeper []any
	for _, each := range found {
		deeper = append(deeper, find(each, rest)...)
	}
	return deeper
}

// first gives the value at the first of the paths that has one, or nil.
func first(value any, paths ...string) any {
	for _, path := range paths {
		if found := find(value, path); len(found) > 0 {
			return found[0]
		}
	}
	return nil
}

func walk(value any, visit func(any)) {
	visit(value)
	for _, child := range children(value) {
		walk(child, visit)
	}
}

// depth counts the levels of objects and lists.
func depth(value any) (levels int) {
	switch value.(type) {
	case object, []any:
		for _, child := range children(value) {
			if below := depth(child); below > levels {
				levels = below
			}
		}
		return levels + 1
	}
	return 0
}

func among(value any, words string) bool {
	for _, word := range strings.Fields(words) {
		if value == word {
			return true
		}
	}
	return false
}
