package index

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/index/segment"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// checkPointers fails for a path at which none of some collections can point.
func checkPointers(collections []*record.Collection, path string) error {
	if len(path) > lexicon.MaxPath {
		return errLongPath
	}
	if path != "" && !slices.ContainsFunc(collections, func(c *record.Collection) bool { return pointersAt(c, path) != nil }) {
		return errLacks(collections, "strongRef, URI or DID", path)
	}
	return nil
}

// pointersAt returns the paths of the tokens that a client's path stands for. An empty one means anywhere.
func pointersAt(c *record.Collection, path string) (paths []record.Path) {
	if path == "" {
		return anywhere
	}
	for _, leaf := range leavesAt(c, path) {
		if leaf.Type.MayPoint() && !slices.Contains(paths, record.Path(leaf.Path)) {
			paths = append(paths, record.Path(leaf.Path))
		}
	}
	return paths
}

var anywhere = []record.Path{record.Anywhere}

// appendPointers appends the keys of the records that point at a target, served or not.
func (r *run) appendPointers(keys []segment.Key, target string) []segment.Key {
	for _, path := range r.pointers {
		keys = append(keys, tokenKey(path, target))
	}
	return keys
}

// pointingAt returns the served records that point at any of some targets, or the zero subset.
func (r *run) pointingAt(targets []string) subset {
	t, keys := r.table, make([]segment.Key, 0, 4)
	for _, target := range targets {
		keys = r.appendPointers(keys, target)
	}
	links := t.rows.CountOrdinals(keys)
	if links == 0 || !r.plan.afford(1+links/ordinalsPerRow) {
		return subset{}
	}
	if few := 8 + int(t.rows.Size()/1024); links > few { // it is quicker to have a bit for each ordinal
		r.plan.afford(few)
		set := r.served()
		t.narrow(set.bits, t.lookupOf(keys...))
		return set
	}
	ords, served := make([]uint32, 0, links), t.visibleWith(t.rules.Served)
	t.rows.Ordinals(keys, func(ord uint32) bool {
		if served.Has(ord) {
			ords = append(ords, ord)
		}
		return true
	})
	slices.Sort(ords)
	return r.few(slices.Compact(ords))
}

// Links are the served records of a collection, as seen from what they point at.
type Links struct {
	Collection syntax.NSID
	// Path is where they point. Empty means anywhere.
	Path string
	// Authors is no filter when nil, and matches nothing when empty.
	Authors []string
}

// A linker is compiled Links. A value can be tested against them from either end: by reading all of
// them for their targets, or by looking up who points at the one value. The first suits
// a feed of those whom one account follows, and the second the few who liked one post.
type linker struct {
	from *run
	// among returns the records.
	among func() *bitset.BitSet
}

// linker compiles links once for the whole plan, so that their records are found once.
func (r *run) linker(links *Links) (*linker, error) {
	if l := r.plan.linkers[links]; l != nil {
		return l, nil
	}
	c, err := r.plan.snapshot.Catalog().find(links.Collection)
	if err != nil {
		return nil, err
	}
	if err := checkPointers([]*record.Collection{c}, links.Path); err != nil {
		return nil, err
	}
	t := r.plan.snapshot.Table(c.NSID)
	from := &run{table: t, plan: r.plan, pointers: pointersAt(c, links.Path)}
	r.plan.linkers[links] = &linker{from, from.remembered(func(found *bitset.BitSet) {
		t.addServed(found)
		if links.Authors != nil {
			t.narrow(found, t.postedUnder(authors, links.Authors))
		}
	})}
	return r.plan.linkers[links], nil
}

// pointsAt reports whether any of the records points at a text.
func (l *linker) pointsAt(text string) (found bool) {
	among, steps := l.among(), 0
	l.from.plan.afford(lookupRows)
	// A short text has a token too, and is no target.
	if !lexicon.IsURI(text) {
		return false
	}
	l.from.table.rows.Ordinals(l.from.appendPointers(make([]segment.Key, 0, 4), text), func(ord uint32) bool {
		steps, found = steps+1, among.Test(uint(ord))
		return !found
	})
	l.from.plan.afford(steps / ordinalsPerRow)
	return found
}

// targets visits each thing that the records point at once, some at a time.
func (l *linker) targets(path string, visit func([]string)) {
	const batchSize = 256
	read := l.from.table.leafReader(path)
	seen, batch := map[uint64]struct{}{}, make([]string, 0, batchSize)
	note := func(leaf lexicon.Leaf) {
		if !leaf.Type.MayPoint() || !lexicon.IsURI(leaf.Text) || !isNew(seen, digest(leaf.Text)) || !l.from.plan.afford(keyRows) {
			return
		}
		batch = append(batch, strings.Clone(leaf.Text))
		if len(batch) == batchSize {
			visit(batch)
			batch = batch[:0]
		}
	}
	l.from.plan.scan(l.from.table.whole(l.among()), func(_ uint, e Entry) { read(e, note) })
	visit(batch)
}

// compileLinkedFrom takes LinkedFrom on any field, even in the items of an array.
func (r *run) compileLinkedFrom(c Condition) (filter, error) {
	leaf := c.leaf()
	l, err := r.linker(leaf.Links)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", LinkedFrom, err)
	}
	among := func(targets []string) lookup {
		if r.table.isNested(leaf.Field) {
			return r.naming(pathOfField(leaf.Field), targets)
		}
		lookUp, _ := r.lookup(Condition{Field: leaf.Field, Op: In, Values: targets}) // a target that a filter refuses matches nothing
		return lookUp
	}
	follow := func(found *bitset.BitSet) {
		l.targets(leaf.Links.Path, func(targets []string) { among(targets)(found) })
	}
	if promoted := r.table.filter(c.Field); promoted.Name != "" && promoted.Join == nil {
		return r.lookedUp(follow), nil
	}
	test, err := r.test(c)
	if among(nil) == nil {
		return r.scanning(test), err
	}
	return r.either(test, follow, func() int { return int(l.among().Count()) }), err
}

// naming looks up the records whose value at a path is one of some targets, or has one as its uri or its did.
func (r *run) naming(path string, targets []string) lookup {
	return func(found *bitset.BitSet) {
		for _, leaf := range slices.CompactFunc(leavesAt(r.table.collection, path), samePath) {
			r.table.addTokens(found, leaf.Path, targets)
		}
	}
}

// linkedTest finds the same values as naming does, one at a time.
func (r *run) linkedTest(path string, links *Links) (partTest, error) {
	leaves := leavesAt(r.table.collection, path)
	if leaves == nil {
		return nil, r.errCannotFilter(path, LinkedFrom)
	}
	from, err := r.linker(links)
	return func(value lexicon.Part) (linked bool) {
		value.Survey(path, func(leaf lexicon.Leaf) { linked = linked || isAmong(leaves, leaf) && from.pointsAt(leaf.Text) })
		return linked
	}, err
}

// A client names values by a path: the lexicon's property names, joined by dots. Where Author may stand
// instead of a path, a first dot says that the property of that name is meant.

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
				value := scanner.Scan(text)
				p.Survey(value, func(leaf lexicon.Leaf) {
					if leaves == nil || isAmong(leaves, leaf) {
						visit(leaf)
					}
				})
			}
		}
	}
}
