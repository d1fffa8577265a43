// As much of JSON Schema as spec/schemas uses.

package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	schemaFolder string
	schemas      = map[string]object{}
	patterns     = map[string]*regexp.Regexp{}
)

func loadSchemas() {
	files, err := os.ReadDir(schemaFolder)
	exitOn(err)
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(schemaFolder, file.Name()))
		exitOn(err)
		schemas[strings.TrimSuffix(file.Name(), ".schema.json")] = members(parse(data))
	}
}

func fitsSchema(value any, name string) bool {
	return fits(value, schemas[name], members(schemas[name]["$defs"]))
}

func fits(value, schema any, definitions object) bool {
	rules, isObject := schema.(object)
	if !isObject {
		return schema != false
	}
	for keyword := range rules {
		if !obeys(value, keyword, rules, definitions) {
			return false
		}
	}
	return true
}

func obeys(value any, keyword string, rules, definitions object) bool {
	rule := rules[keyword]
	s, isText := value.(string)
	n, isNumber := value.(float64)
	items, isList := value.([]any)
	o, isObject := value.(object)
	switch keyword {
	case "$schema", "$defs", "title", "description", "default":
		return true
	case "$ref":
		return fits(value, definitions[strings.TrimPrefix(text(rule), "#/$defs/")], definitions)
	case "anyOf":
		return some(list(rule), func(option any) bool { return fits(value, option, definitions) })
	case "enum":
		return some(list(rule), func(option any) bool { return option == value })
	case "type":
		_, isBoolean := value.(bool)
		is := map[any]bool{"string": isText, "number": isNumber, "array": isList, "object": isObject,
			"boolean": isBoolean, "null": value == nil,
			"integer": isNumber && n == math.Trunc(n) && math.Abs(n) < 1<<53}
		if several, ok := rule.([]any); ok {
			return some(several, func(name any) bool { return is[name] })
		}
		return is[rule]
	case "pattern":
		if patterns[text(rule)] == nil {
			patterns[text(rule)] = regexp.MustCompile(text(rule))
		}
		return !isText || patterns[text(rule)].MatchString(s)
	case "maxLength":
		return len(units(s)) <= int(number(rule))
	case "minimum":
		return !isNumber || n >= number(rule)
	case "exclusiveMinimum":
		return !isNumber || n > number(rule)
	case "maximum":
		return !isNumber || n <= number(rule)
	case "minItems":
		return !isList || len(items) >= int(number(rule))
	case "maxItems":
		return len(items) <= int(number(rule))
	case "required":
		return !isObject || !some(list(rule), func(name any) bool { return !has(o, text(name)) })
	case "items", "prefixItems":
		prefix, _ := rules["prefixItems"].([]any)
		for at, item := range items {
			if keyword == "prefixItems" && at < len(prefix) && !fits(item, prefix[at], definitions) ||
				keyword == "items" && at >= len(prefix) && !fits(item, rule, definitions) {
				return false
			}
		}
		return true
	case "properties", "additionalProperties", "propertyNames":
		known, _ := rules["properties"].(object)
		for name, member := range o {
			if keyword == "properties" && !fits(member, known[name], definitions) ||
				keyword == "additionalProperties" && !has(known, name) && !fits(member, rule, definitions) ||
				keyword == "propertyNames" && !fits(name, rule, definitions) {
				return false
			}
		}
		return true
	}
	// Ignoring a keyword would quietly accept more than the schema does.
	panic(fmt.Sprintf("the schemas use the unknown keyword %q", keyword))
}

func some(items []any, holds func(any) bool) bool {
	for _, item := range items {
		if holds(item) {
			return true
		}
	}
	return false
}
