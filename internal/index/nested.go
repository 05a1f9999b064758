package index

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/index/segment"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// dotted begins the Field of a top-level scalar whose name would read as a path. No name has it.
const dotted = `"`

// Property is the Field of a property, whatever else has its name. Those of nested ones follow each other: ".subject.uri".
func Property(name string) string {
	if strings.Contains(name, ".") {
		return dotted + name
	}
	return "." + name
}

func pathOfField(field string) string {
	return strings.TrimPrefix(strings.TrimPrefix(field, "."), dotted)
}

// isNested reports whether a field is within a value that is no top-level scalar.
func (t *Table) isNested(field string) bool {
	path, isPath := strings.CutPrefix(field, ".")
	return isPath && (strings.Contains(path, ".") || t.collection.Column(path) < 0)
}

// leaf returns the comparison that c asks of any item, with its whole path. That is c itself, unless it is AnyItem with one part.
func (c Condition) leaf() Condition {
	for c.Op == AnyItem && len(c.Item) == 1 && !c.Item[0].Not {
		field := c.Field
		c = c.Item[0]
		c.Field = field + c.Field
	}
	return c
}

// tokenLookup serves a comparison with values that all have tokens, even in the items of an array. Else it is nil.
func (r *run) tokenLookup(c Condition) lookup {
	c = c.leaf()
	if strings.HasPrefix(c.Field, dotted) || c.Op != In && (c.Op != Equal || len(c.Values) != 1) {
		return nil
	}
	path := pathOfField(c.Field)
	of := r.typeAt(path)
	if of == nil || !record.HasToken(of, "") || slices.ContainsFunc(c.Values, func(text string) bool { return !record.HasToken(of, text) }) {
		return nil
	}
	return func(found *bitset.BitSet) { r.addTokens(found, path, c.Values) }
}

func (t *Table) addTokens(found *bitset.BitSet, path string, texts []string) {
	keys := make([]segment.Key, len(texts))
	for i, text := range texts {
		keys[i] = tokenKey(record.TokenOf(record.Path(path), text))
	}
	t.addAll(found, keys)
}

// typeAt takes the first of a union's, since only a property that its members agree on has a filter.
func (r *run) typeAt(path string) *lexicon.Type {
	if types := r.collection.Schema.At(path); len(types) > 0 {
		return types[0]
	}
	return nil
}

// presenceLookup serves an IsNull. It is nil unless that is on a top-level property.
func (r *run) presenceLookup(c Condition) lookup {
	property := pathOfField(c.Field)
	if len(c.Values) != 1 || strings.Contains(property, ".") {
		return nil
	}
	return func(found *bitset.BitSet) {
		r.addPosted(found, tokenKey(record.TokenOf(record.Present, property)))
		if c.Values[0] == "true" {
			r.invert(found)
		}
	}
}

// nestedTest reads a record's top-level property.
func (r *run) nestedTest(c Condition) (func(Entry) bool, error) {
	property, _, _ := strings.Cut(c.Field[1:], ".")
	c.Field = c.Field[1+len(property):]
	test, err := r.partTest("."+property, c)
	column, of := r.collection.Nested(property)
	var scanner jsontree.Scanner
	return func(e Entry) bool {
		json, _ := e.Value(column)
		value, _ := scanner.Scan(json)
		return test(lexicon.Part{Type: of, Value: value})
	}, err
}

// tokensWithin spares the scan of an array. It keeps the records that have each value which c asks of an item, if not in one item.
func (r *run) tokensWithin(c Condition) (f filter) {
	for _, part := range c.Item {
		if part.Not {
			continue
		}
		part.Field = c.Field + part.Field
		if lookUp := r.tokenLookup(part); lookUp != nil {
			f = append(f, r.lookedUp(lookUp)...)
		} else {
			f = append(f, r.tokensWithin(part)...)
		}
	}
	return f
}

type partTest func(lexicon.Part) bool

// partTest tests the value at a field, or an item of the array there.
func (r *run) partTest(field string, c Condition) (partTest, error) {
	test, err := r.valueTest(field+c.Field, c)
	names := strings.Split(c.Field, ".")[1:]
	return func(value lexicon.Part) bool {
		for _, name := range names {
			value = value.Get(name)
		}
		return test(value) != c.Not
	}, err
}

func (r *run) valueTest(field string, c Condition) (partTest, error) {
	of := r.typeAt(pathOfField(field))
	switch {
	case c.Op == AnyItem:
		return r.itemTest(field, c.Item)
	case c.Op == LinkedFrom:
		return r.linkedTest(pathOfField(field), c.Links)
	case c.Op == IsNull && len(c.Values) == 1:
		return func(value lexicon.Part) bool { return value.Exists() != (c.Values[0] == "true") }, nil
	case of == nil || !of.IsScalar():
		return nil, r.errCannotFilter(field, c.Op)
	}
	holds, err := r.comparison(numberOf(of), c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pathOfField(field), err)
	}
	return func(value lexicon.Part) bool { return holds(value.Text(), value.Exists()) }, nil
}

func (r *run) itemTest(array string, parts []Condition) (partTest, error) {
	tests := make([]partTest, len(parts))
	for i, part := range parts {
		var err error
		tests[i], err = r.partTest(array, part)
		if err != nil {
			return nil, err
		}
	}
	return func(value lexicon.Part) bool {
		for item := range value.Items {
			if !slices.ContainsFunc(tests, func(test partTest) bool { return !test(item) }) {
				return true
			}
		}
		return false
	}, nil
}
