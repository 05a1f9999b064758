package graphql

import (
	"cmp"
	"strings"

	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

// kindNames says what a value is, where its lexicon does not describe it.
var kindNames = map[lexicon.Kind]string{
	lexicon.String: "text", lexicon.Integer: "a whole number", lexicon.Boolean: "true or false",
	lexicon.Bytes: "bytes, in base64", lexicon.CIDLink: "a CID", lexicon.Blob: "a file on the author's PDS",
	lexicon.Unknown: "any JSON", lexicon.Array: "a list", lexicon.Object: "an object", lexicon.Union: "an object of one of several types",
}

// describeType prefers the lexicon's own words.
func describeType(t *lexicon.Type, otherwise string) string {
	if strings.TrimSpace(t.Description) == "" {
		return otherwise
	}
	return t.Description
}

func describeFilter(filter index.Filter) string {
	return cmp.Or(filter.Description, "A filter that the collection's app adds.")
}

// description serves for a property's field, its filter and its order. It is the
// property's own, or else that of what the property holds.
func (p property) description() string {
	if strings.TrimSpace(p.Description) != "" {
		return p.Description
	}
	kind := kindNames[p.Type.Kind]
	if p.Type.Format != "" {
		kind += " in the format " + p.Type.Format
	}
	generated := "The property " + p.Name + ": " + kind + "."
	return describeType(p.Type, describeType(cmp.Or(p.Type.Items, p.Type), generated))
}
