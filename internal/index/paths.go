package index

import (
	"fmt"
	"slices"
	"strings"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// A client names values by a path: the lexicon's property names, joined by dots. Where Author may stand
// in place of a path, a first dot says that the property of that name is meant.

var errLongPath = fmt.Errorf("path takes at most %d bytes", lexicon.MaxPath)

func errLacks(collections []*record.Collection, what, path string) error {
	if len(collections) == 1 {
		return fmt.Errorf("%s has no %s at path %.100q", collections[0].NSID, what, path)
	}
	return fmt.Errorf("no collection has a %s at path %.100q", what, path)
}

func leavesAt(c *record.Collection, path string) []lexicon.Leaf {
	return c.Schema.Leaves(strings.TrimPrefix(path, "."))
}

func samePath(a, b lexicon.Leaf) bool { return a.Path == b.Path }

// isAmong reports whether a record's leaf is where any of a lexicon's is.
func isAmong(leaves []lexicon.Leaf, leaf lexicon.Leaf) bool {
	return slices.ContainsFunc(leaves, func(like lexicon.Leaf) bool { return samePath(like, leaf) })
}

var authorLeaf = lexicon.Leaf{Type: &lexicon.Type{Kind: lexicon.String, Format: "did"}}

// leavesIn returns what some collections may have at a path or at Author. It fails if that is nothing.
func leavesIn(collections []*record.Collection, path string) (leaves []lexicon.Leaf, err error) {
	switch {
	case path == Author:
		return []lexicon.Leaf{authorLeaf}, nil
	case len(path) > lexicon.MaxPath:
		return nil, errLongPath
	}
	for _, c := range collections {
		leaves = append(leaves, leavesAt(c, path)...)
	}
	if leaves == nil {
		return nil, errLacks(collections, "string, integer, boolean or strongRef", path)
	}
	return leaves, nil
}

// checkSingle fails unless the lexicons give a record one value at a path, if it has any.
func checkSingle(collections []*record.Collection, path string) error {
	_, err := leavesIn(collections, path)
	repeats := func(c *record.Collection) bool { return c.Schema.ThroughArray(strings.TrimPrefix(path, ".")) }
	if err == nil && path != Author && slices.ContainsFunc(collections, repeats) {
		return fmt.Errorf("path %q is in an array, where a record may have several values", path)
	}
	return err
}

// A reader visits some leaves of a record. Their texts may be views.
type reader func(e Entry, visit func(lexicon.Leaf))

// readerAt reads the leaves at a path or at Author.
func (t *Table) readerAt(path string) reader {
	if path != Author {
		return t.leafReader(path)
	}
	return func(e Entry, visit func(lexicon.Leaf)) { visit(lexicon.Leaf{Type: authorLeaf.Type, Text: e.did()}) }
}

// leafReader reads the leaves at a path. An empty one reads all that may point.
func (t *Table) leafReader(path string) reader {
	if path == "" {
		return t.surveyor(nil, func(f lexicon.Field) bool {
			return slices.ContainsFunc(lexicon.Within(f.Type), (*lexicon.Type).MayPoint)
		})
	}
	leaves := leavesAt(t.collection, path)
	if !slices.ContainsFunc(leaves, func(leaf lexicon.Leaf) bool { return !leaf.Type.IsLink() }) {
		return linkReader(leaves)
	}
	property, _, _ := strings.Cut(strings.TrimPrefix(path, "."), ".")
	return t.surveyor(leaves, func(f lexicon.Field) bool { return f.Name == property })
}

// linkReader reads no body, since a row has its links.
func linkReader(leaves []lexicon.Leaf) reader {
	leaves = slices.CompactFunc(leaves, samePath)
	return func(e Entry, visit func(lexicon.Leaf)) {
		for _, leaf := range leaves {
			targets := e.row().targets(record.Path(leaf.Path))
			e.table.snapshot.chargeText(len(targets))
			for leaf.Text = range targets.all {
				visit(leaf)
			}
		}
	}
}

// surveyor reads some top-level properties, for the leaves that are where any of some are. Without those, it reads all.
func (t *Table) surveyor(leaves []lexicon.Leaf, wanted func(lexicon.Field) bool) reader {
	type property struct {
		lexicon.Field
		column int
	}
	var properties []property
	for _, field := range t.collection.Schema.Fields {
		if nested, _ := t.collection.Nested(field.Name); wanted(field) {
			properties = append(properties, property{field, max(nested, t.collection.Column(field.Name))})
		}
	}
	var scanner jsontree.Scanner
	return func(e Entry, visit func(lexicon.Leaf)) {
		for i := range properties {
			p := &properties[i]
			switch text, present := e.Value(p.column); {
			case !present:
			case p.Type.IsScalar():
				visit(lexicon.Leaf{Path: p.Name, Type: p.Type, Text: text})
			case t.snapshot.allows(len(text) / jsonPerRow):
				value, _ := scanner.Scan(text)
				p.Survey(value, func(leaf lexicon.Leaf) {
					if leaves == nil || isAmong(leaves, leaf) {
						visit(leaf)
					}
				})
			}
		}
	}
}
