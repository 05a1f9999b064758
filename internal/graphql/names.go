package graphql

import (
	"maps"
	"regexp"
	"strings"

	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// A namespace hands out each name once.
type namespace map[string]bool

func reserve(names ...string) namespace {
	n := namespace{}
	for _, name := range names {
		n[name] = true
	}
	return n
}

// claim returns name, or on a clash name with suffix, then with underscores too.
func (n namespace) claim(name, suffix string) string {
	if name == "_" {
		suffix = "0" // GraphQL reserves the names that begin with two underscores
	}
	if n[name] {
		name += suffix
	}
	for n[name] {
		name += "_"
	}
	n[name] = true
	return name
}

var (
	separators = regexp.MustCompile(`[^A-Za-z0-9]+`)
	illegal    = regexp.MustCompile(`[^A-Za-z0-9_]`)
)

// pascal joins the words of an NSID, a definition's ID or a property's name.
func pascal(id string) string {
	var name strings.Builder
	for _, word := range separators.Split(id, -1) {
		if word != "" {
			name.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return name.String()
}

// legal returns the nearest name that GraphQL allows.
func legal(name string) string {
	name = illegal.ReplaceAllString(name, "_")
	if name == "" || strings.HasPrefix(name, "__") || '0' <= name[0] && name[0] <= '9' {
		return "_" + strings.TrimLeft(name, "_")
	}
	return name
}

// A property is a lexicon's field under its GraphQL name.
type property struct {
	lexicon.Field
	name string
}

// properties names the fields of an object. One whose name is among our own gains
// an underscore. A name that is legal as it stands is never given to another.
func properties(object *lexicon.Type, own namespace) []property {
	taken := reserve()
	maps.Copy(taken, own)
	for _, field := range object.Fields {
		taken[field.Name] = true
	}
	var named []property
	for _, field := range object.Fields {
		name := legal(field.Name)
		if name != field.Name || own[name] {
			name = taken.claim(name, "")
		}
		named = append(named, property{field, name})
	}
	return named
}

// propertyNames has the top-level properties of all the collections.
func propertyNames(collections []*record.Collection) namespace {
	names := reserve()
	for _, c := range collections {
		for _, p := range properties(c.Schema, nil) {
			names[p.name] = true
		}
	}
	return names
}
