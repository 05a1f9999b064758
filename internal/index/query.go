package index

import (
	"context"
	"fmt"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/index/table"
	"endorsed/internal/record"
)

// A Query says which records a list has, and which page of them is wanted. Its filters combine by AND.
type Query struct {
	// Collections are listed as one. If they are several, the order must be by a time that each has.
	Collections []syntax.NSID
	// Path is where the records point, for Selection.PointingAt. Empty means anywhere.
	Path string
	// Authors is no filter when nil, and matches nothing when empty.
	Authors []string
	// Within makes a record part of a list that has a parent. Like Authors, it comes before LatestBy.
	Within Condition
	// LatestBy has paths, or Author. Of the records that agree at all of them, only the newest goes on to the filters below.
	LatestBy []string

	Where Condition
	// The label filters match any of their values, and are no filter when empty.
	Labels, ExcludeLabels             []string
	AuthorLabels, ExcludeAuthorLabels []string
	Search                            string
	// SearchLinks makes Search also find the records that point at all of it.
	SearchLinks bool

	Order Order
	After *Cursor
	First int
}

// A Selection is the records that a query matches. It finds them when it is first
// asked for a count, a page or groups, and lasts as long as its snapshot.
//
// A query is compiled once, and a screen may then ask it about many targets: how many of its
// matches point at each post of a page. Those selections share the filters, and all that they
// have looked up. Each begins with the target's posting, so it costs by its links alone.
type Selection struct {
	plan    *plan
	targets []string // none for the whole collections
	found   []subset // for each table that may have any
	ready   bool
	// probe and probed are what Filter.Probe has answered, if it was asked.
	probe  func(Entry) bool
	probed int
}

// A plan is a compiled query.
type plan struct {
	query       Query
	snapshot    *Snapshot
	ctx         context.Context
	collections []*record.Collection
	runs        []*run // for each of those
	linkers     map[*Links]*linker

	prepaid int   // rows that have been charged for and not yet visited
	err     error // why the work stopped. All that has been found since is of no use
}

// A run is a plan's part for one table.
type run struct {
	table *Table
	plan  *plan
	// early narrows the records that LatestBy chooses from, and late those that it has chosen.
	early, late filter
	latestBy    []reader
	pointers    []record.Path // that Path stands for
}

// Select compiles q. It fails on an unknown field or an ill-typed value. The
// selection's methods stop as soon as ctx ends or the meter refuses.
func (s *Snapshot) Select(ctx context.Context, q Query) (*Selection, error) {
	p := &plan{query: q, snapshot: s, ctx: ctx, linkers: map[*Links]*linker{}}
	for _, nsid := range q.Collections {
		c, err := s.Catalog().find(nsid)
		if err != nil {
			return nil, err
		}
		p.collections = append(p.collections, c)
	}
	if err := checkPointers(p.collections, q.Path); err != nil {
		return nil, err
	}
	for _, path := range q.LatestBy {
		if err := checkSingle(p.collections, path); err != nil {
			return nil, fmt.Errorf("latestBy: %w", err)
		}
	}
	for _, c := range p.collections {
		r := &run{table: s.Table(c.NSID), plan: p, pointers: pointersAt(c, q.Path)}
		if err := r.compileQuery(); err != nil {
			return nil, err
		}
		p.runs = append(p.runs, r)
	}
	return &Selection{plan: p}, nil
}

func (r *run) compileQuery() error {
	q := &r.plan.query
	if _, sorts := r.table.cursorReader(q.Order); !sorts {
		return fmt.Errorf("%s cannot be sorted by %q", r.table.collection.NSID, q.Order.Field)
	}
	if q.Authors != nil {
		r.early = r.lookedUp(r.table.postedUnder(authors, q.Authors))
	}
	if q.Order.Field == OwnTime {
		r.early = append(r.early, r.lookedUp(r.table.lookupOf(byCreatedAt))...)
	}
	for _, path := range q.LatestBy {
		r.latestBy = append(r.latestBy, r.table.readerAt(path))
	}
	early, late := q.Within, q.Where
	if slices.Contains(q.LatestBy, Author) {
		// An author's records pass or fail these together, so they may as well go first, and spare LatestBy the others.
		var ofAuthor []Condition
		ofAuthor, late.All = partition(late.All, func(c Condition) bool { return c.Field == Author && !late.Not })
		early = Condition{All: append(ofAuthor, early)}
	}
	first, err := r.compile(early)
	if err != nil {
		return err
	}
	r.early = append(r.early, first...)
	r.late, err = r.compile(late)
	r.late = slices.Concat(r.labelFilter(), r.searchFilter(), r.late).inOrder()
	return err
}

func partition(all []Condition, chosen func(Condition) bool) (yes, no []Condition) {
	for _, c := range all {
		if chosen(c) {
			yes = append(yes, c)
		} else {
			no = append(no, c)
		}
	}
	return yes, no
}

// PointingAt returns the matches that point at any of some URIs or DIDs, by the query's Path.
func (s *Selection) PointingAt(targets ...string) *Selection {
	return &Selection{plan: s.plan, targets: targets}
}

// matches finds the records, once.
func (s *Selection) matches() []subset {
	if s.ready {
		return s.found
	}
	s.ready = true
	for _, r := range s.plan.runs {
		if set := r.candidates(s.targets); set.bits != nil {
			r.early.narrow(set)
			s.found = append(s.found, set)
		}
	}
	if len(s.plan.query.LatestBy) > 0 {
		s.plan.keepLatest(s.found)
	}
	for _, set := range s.found {
		set.run.late.narrow(set)
	}
	return s.found
}

func (r *run) candidates(targets []string) subset {
	if targets != nil {
		return r.pointingAt(targets)
	}
	return r.served()
}

// Admits reports whether a record of the query's collection passes its filters.
func (s *Selection) Admits(e Entry) (bool, error) {
	r := s.plan.runs[0]
	set := r.few([]uint32{e.ord})
	r.early.narrow(set)
	r.late.narrow(set)
	return set.count() > 0, s.plan.failure()
}

// Count counts the records, and reads none that the filters do not.
func (s *Selection) Count() (count int, err error) {
	if s.probes() {
		return s.probed, s.plan.failure()
	}
	for _, set := range s.matches() {
		count += set.count()
	}
	return count, s.plan.failure()
}

// afford asks whether the work may go on to some more rows.
func (p *plan) afford(rows int) bool {
	covered := min(rows, p.prepaid)
	p.prepaid -= covered
	switch {
	case p.err != nil:
	case !p.snapshot.allows(rows - covered):
		p.err = ErrRefused
	default:
		p.err = p.ctx.Err()
	}
	return p.err == nil
}

// failure says why the work has stopped, if it has.
func (p *plan) failure() error {
	p.afford(0)
	return p.err
}

// A subset is some records of a table, which a query narrows. It has a bit for each ordinal of the table, so that
// a filter takes 64 records at a step. If it began with only a few, it has a bit for each of those instead.
type subset struct {
	table *Table
	run   *run // if it is a selection's
	bits  *bitset.BitSet
	ords  []uint32 // that the bits stand for, if they are few
}

func (t *Table) whole(bits *bitset.BitSet) subset { return subset{table: t, bits: bits} }

// few takes ordinals in rising order, in a slice that is not nil.
func (r *run) few(ords []uint32) subset {
	return subset{r.table, r, bitset.New(uint(len(ords))).SetAll(), ords}
}

// served returns all the records that a collection's lists show.
func (r *run) served() subset {
	bits, _ := r.table.borrowSet()
	r.table.addServed(bits)
	return subset{table: r.table, run: r, bits: bits}
}

// addServed fills an empty set with those.
func (t *Table) addServed(set *bitset.BitSet) {
	copy(set.Words(), t.rows.Flag(visible).Words())
	if t.rules.Served != "" {
		set.InPlaceIntersection(t.rows.Flag(t.rules.Served))
	}
}

// borrowSet returns an empty set that its user does not release. A metered snapshot lends the first few
// megabytes, and takes them back with its own release. Any other is left to the garbage collector.
func (t *Table) borrowSet() (set *bitset.BitSet, lent bool) {
	const mostRows = 8 * (4 << 20)
	s, set := t.snapshot, t.rows.NewSet()
	if s.meter == nil || s.borrowedRows >= mostRows {
		return set, false
	}
	s.borrowed, s.borrowedRows = append(s.borrowed, set), s.borrowedRows+int(t.rows.Size())
	return set, true
}

func (s subset) count() int { return int(s.bits.Count()) }

// clone returns a subset whose bits should be released.
func (s subset) clone() subset {
	s.bits = table.CloneSet(s.bits)
	return s
}

func (s subset) intersect(ords *bitset.BitSet) {
	if s.ords == nil {
		s.bits.InPlaceIntersection(ords)
	}
	for bit, ord := range s.ords {
		if !ords.Test(uint(ord)) {
			s.bits.Clear(uint(bit))
		}
	}
}

func (s subset) ord(bit uint) uint32 {
	if s.ords != nil {
		return s.ords[bit]
	}
	return uint32(bit)
}

func (s subset) entryAt(bit uint) Entry { return s.table.entry(s.ord(bit)) }

// sortAt is a record's rank, so it reads no row, where each might be a page of the disk.
func (s subset) sortAt(bit uint) int64 {
	in, doc := s.table.rows.Locate(s.ord(bit))
	return in.Rank(doc)
}

// scan visits the entries of a set from the last back, once it has been charged for them all. A visit may clear its bit.
func (p *plan) scan(set subset, visit func(bit uint, e Entry)) {
	if !p.afford(set.count()) {
		return
	}
	step := func(bit uint, e Entry) bool {
		visit(bit, e)
		return p.afford(0) // it may have read a long text, or other records
	}
	if set.ords == nil {
		set.table.rows.Backward(set.bits, func(ord uint32, doc segment.Doc) bool { return step(uint(ord), Entry{set.table, ord, doc}) })
	}
	for bit, ord := range slices.Backward(set.ords) {
		if set.bits.Test(uint(bit)) && !step(uint(bit), set.table.entry(ord)) {
			return
		}
	}
}

// keep removes from a set the entries that fail a test.
func (p *plan) keep(set subset, test func(Entry) bool) {
	p.scan(set, func(bit uint, e Entry) {
		if !test(e) {
			set.bits.Clear(bit)
		}
	})
}
