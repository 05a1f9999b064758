package lexicon

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
)

// A document is a lexicon file, less the constraints that are not enforced.
type document struct {
	Version int               `json:"lexicon"`
	ID      string            `json:"id"`
	Defs    map[string]schema `json:"defs"`
}

// A schema is a definition, a property or an array's items.
type schema struct {
	Type         string            `json:"type"`
	Description  string            `json:"description"`
	Format       string            `json:"format"`
	MaxLength    int               `json:"maxLength"`
	MaxGraphemes int               `json:"maxGraphemes"`
	Record       *schema           `json:"record"`
	Items        *schema           `json:"items"`
	Properties   map[string]schema `json:"properties"`
	Required     []string          `json:"required"`
	Nullable     []string          `json:"nullable"`
	Ref          string            `json:"ref"`
	Refs         []string          `json:"refs"`
	Closed       bool              `json:"closed"`
	// Unpublished marks a built-in property that records carry and the published lexicon lacks.
	Unpublished bool `json:"unpublished"`
	// Allowlist marks a built-in array that limits who may do something. See Type.Allowlist.
	Allowlist bool `json:"allowlist"`
	// Lenient marks a built-in property for which its app takes more than the published lexicon allows.
	Lenient leniency `json:"x-lenient"`
	// Fallback is served for a built-in string that is required, if it is missing or invalid.
	Fallback *string `json:"x-fallback"`
}

// properties returns those of an object or a record.
func (s schema) properties() map[string]schema {
	if s.Record != nil {
		return s.Record.Properties
	}
	return s.Properties
}

var scalarKinds = map[string]Kind{
	"string": String, "token": String, "integer": Integer, "boolean": Boolean, "bytes": Bytes,
	"cid-link": CIDLink, "blob": Blob, "unknown": Unknown, "null": Unknown,
}

// errNotLexicon marks JSON of another kind, such as a package.json.
var errNotLexicon = errors.New("not a lexicon document")

func parseDocument(text []byte) (document, error) {
	var doc document
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &doc); err != nil {
		return doc, err
	}
	switch {
	case doc.Version == 0 && doc.Defs == nil:
		return doc, errNotLexicon
	case doc.Version != 1:
		return doc, errors.New(`"lexicon" must be 1`)
	case doc.Defs == nil:
		return doc, errors.New(`"defs" is missing`)
	}
	if _, err := syntax.ParseNSID(doc.ID); err != nil {
		return doc, fmt.Errorf("id %q: %w", doc.ID, err)
	}
	for name, def := range doc.Defs {
		if def.Type == "record" && name != "main" {
			return doc, fmt.Errorf(`%q: a record must be named "main"`, name)
		}
	}
	return doc, checkEach(doc.Defs, 0)
}

func checkEach(schemas map[string]schema, depth int) error {
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		if name == "" || strconv.Quote(name) != `"`+name+`"` {
			return fmt.Errorf("%q cannot be a name", name)
		}
		if err := schemas[name].check(depth); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	return nil
}

func (s schema) check(depth int) error {
	switch {
	case depth > maxDepth:
		return errTooDeep
	case s.MaxLength < 0 || s.MaxGraphemes < 0:
		return errors.New("a limit cannot be negative")
	}
	switch s.Type {
	case "query", "procedure", "subscription", "permission-set", "permission", "params", "union":
	case "record":
		if s.Record == nil || s.Record.Type != "object" {
			return errors.New(`a record needs an object as its "record"`)
		}
		return s.Record.check(depth + 1)
	case "object":
		return checkEach(s.Properties, depth+1)
	case "array":
		if s.Items == nil {
			return errors.New(`an array needs "items"`)
		}
		return s.Items.check(depth + 1)
	case "ref":
		if s.Ref == "" {
			return errors.New(`a ref needs "ref"`)
		}
	default:
		if scalarKinds[s.Type] == 0 {
			return fmt.Errorf("unknown type %q", s.Type)
		}
	}
	return nil
}
