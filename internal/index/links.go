package index

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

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

// postings visits the postings of the records that point at a target, listed or not, until visit returns false.
func (t *Table) postings(paths []record.Path, target string, visit func(*part, segment.Posting) bool) {
	for _, path := range paths {
		key := tokenKey(record.TokenOf(path, target))
		for i := range t.parts {
			p := &t.parts[i]
			if !p.MayHave(key) {
				continue
			}
			if posting := p.Posting(key); posting.Len() > 0 && !visit(p, posting) {
				return
			}
		}
	}
}

// pointingAt returns the listed records that point at any of some targets, or the zero subset.
func (r *run) pointingAt(targets []string) subset {
	each := func(visit func(*part, segment.Posting) bool) {
		for _, target := range targets {
			r.postings(r.pointers, target, visit)
		}
	}
	links := 0
	for _, posting := range each {
		links += posting.Len()
	}
	if links == 0 || !r.plan.afford(1+links/slotsPerRow) {
		return subset{}
	}
	if links > r.fewest() {
		r.plan.afford(r.fewest()) // for the bits of the other slots
		set := r.listed()
		found := r.none()
		for p, posting := range each {
			posting.AddTo(p.within(found))
		}
		intersect(set.bits, found)
		return set
	}
	slots, listed := make([]uint32, 0, links), r.listing()
	for p, posting := range each {
		for doc := range posting.All {
			if listed.has(p.base + doc) {
				slots = append(slots, p.base+doc)
			}
		}
	}
	slices.Sort(slots)
	return r.few(slices.Compact(slots))
}

// Links are the listed records of a collection, as seen from what they point at.
type Links struct {
	Collection syntax.NSID
	// Path is where they point. Empty means anywhere.
	Path string
	// Authors is no filter when nil, and matches nothing when empty.
	Authors []string
}

// A linker is compiled Links. A value can be held against them from either end: by reading all of
// them for their targets, or by looking up who points at the one value. The first suits
// a feed of those whom one account follows, and the second the few who liked one post.
type linker struct {
	*run
	// among returns the slots of the records.
	among func() *bitset.BitSet
}

func (r *run) linker(links *Links) (*linker, error) {
	c, err := r.snapshot.Catalog().find(links.Collection)
	if err != nil {
		return nil, err
	}
	if err := checkPointers([]*record.Collection{c}, links.Path); err != nil {
		return nil, err
	}
	from := &run{Table: r.snapshot.Table(c.NSID), plan: r.plan, pointers: pointersAt(c, links.Path)}
	return &linker{from, r.remembered(from.Table, func(found *bitset.BitSet) {
		from.addListed(found)
		if links.Authors != nil {
			intersect(found, from.writtenBy(links.Authors))
		}
	})}, nil
}

// pointsAt reports whether any of the records points at a text.
func (l *linker) pointsAt(text string) (found bool) {
	among := l.among()
	l.plan.afford(lookupRows)
	// A short text has a token too, and is no target.
	if !lexicon.IsURI(text) {
		return false
	}
	l.postings(l.pointers, text, func(p *part, posting segment.Posting) bool {
		steps := 0
		for doc := range posting.All {
			steps++
			found = among.Test(uint(p.base + doc))
			if found {
				break
			}
		}
		return l.plan.afford(steps/slotsPerRow) && !found
	})
	return found
}

// targets visits each thing that the records point at once, some at a time.
func (l *linker) targets(path string, visit func([]string)) {
	const batchSize = 256
	read := l.leafReader(path)
	seen, batch := map[uint64]struct{}{}, make([]string, 0, batchSize)
	note := func(leaf lexicon.Leaf) {
		if !leaf.Type.MayPoint() || !lexicon.IsURI(leaf.Text) || !isNew(seen, digest(leaf.Text)) || !l.plan.afford(keyRows) {
			return
		}
		batch = append(batch, strings.Clone(leaf.Text))
		if len(batch) == batchSize {
			visit(batch)
			batch = batch[:0]
		}
	}
	l.plan.scan(l.whole(l.among()), func(_ uint, e Entry) { read(e, note) })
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
		if r.isNested(leaf.Field) {
			return r.naming(pathOfField(leaf.Field), targets)
		}
		lookUp, _ := r.lookup(Condition{Field: leaf.Field, Op: In, Values: targets}) // a target that a filter refuses matches nothing
		return lookUp
	}
	follow := func(found *bitset.BitSet) {
		l.targets(leaf.Links.Path, func(targets []string) { among(targets)(found) })
	}
	if promoted := r.filter(c.Field); promoted.Name != "" && promoted.Join == nil {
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
		for _, leaf := range slices.CompactFunc(leavesAt(r.collection, path), samePath) {
			r.addTokens(found, leaf.Path, targets)
		}
	}
}

// linkedTest finds the same values as naming does, one at a time.
func (r *run) linkedTest(path string, links *Links) (partTest, error) {
	leaves := leavesAt(r.collection, path)
	if leaves == nil {
		return nil, r.errCannotFilter(path, LinkedFrom)
	}
	from, err := r.linker(links)
	return func(value lexicon.Part) (linked bool) {
		value.Survey(path, func(leaf lexicon.Leaf) { linked = linked || isAmong(leaves, leaf) && from.pointsAt(leaf.Text) })
		return linked
	}, err
}
