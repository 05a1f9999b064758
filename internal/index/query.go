package index

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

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
	*plan
	targets []string // none for the whole collections
	found   []subset // for each table that may have any
	ready   bool
	// probe and probed are what Filter.Probe has answered, if it was asked.
	probe  func(Entry) bool
	probed int
}

// A plan is a compiled query.
type plan struct {
	Query
	snapshot    *Snapshot
	ctx         context.Context
	collections []*record.Collection
	runs        []*run // for each of those

	paid int   // rows that have been charged for and not yet visited
	err  error // why the work stopped. All that has been found since is of no use
}

// A run is a plan's part for one table.
type run struct {
	*Table
	plan *plan
	// early narrows the records that LatestBy chooses from, and late those that it has chosen.
	early, late filter
	latestBy    []reader
	pointers    []record.Path // that Path stands for
}

// Select compiles q. It fails on an unknown field or an ill-typed value. The
// selection's methods stop as soon as ctx ends or the meter refuses.
func (s *Snapshot) Select(ctx context.Context, q Query) (*Selection, error) {
	p := &plan{Query: q, snapshot: s, ctx: ctx}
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
		r := &run{Table: s.Table(c.NSID), plan: p, pointers: pointersAt(c, q.Path)}
		if err := r.compileQuery(); err != nil {
			return nil, err
		}
		p.runs = append(p.runs, r)
	}
	return &Selection{plan: p}, nil
}

func (r *run) compileQuery() error {
	q := &r.plan.Query
	if _, sorts := r.placer(q.Order); !sorts {
		return fmt.Errorf("%s cannot be sorted by %q", r.collection.NSID, q.Order.Field)
	}
	if q.Authors != nil {
		r.early = r.lookedUp(r.postedUnder(authors, q.Authors))
	}
	if q.Order.Field == OwnTime {
		r.early = append(r.early, r.lookedUp(r.postedAt(byCreatedAt))...)
	}
	for _, path := range q.LatestBy {
		r.latestBy = append(r.latestBy, r.readerAt(path))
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
	for _, r := range s.runs {
		if set := s.candidates(r); set.bits != nil {
			r.early.narrow(set)
			s.found = append(s.found, set)
		}
	}
	if len(s.LatestBy) > 0 {
		s.keepLatest(s.found)
	}
	for _, set := range s.found {
		set.run.late.narrow(set)
	}
	return s.found
}

func (s *Selection) candidates(r *run) subset {
	if s.targets != nil {
		return r.pointingAt(s.targets)
	}
	return r.listed()
}

// Admits reports whether a record of the query's collection passes its filters.
func (s *Selection) Admits(e Entry) (bool, error) {
	r := s.runs[0]
	set := r.few([]uint32{e.slot})
	r.early.narrow(set)
	r.late.narrow(set)
	return set.count() > 0, s.failure()
}

// Count counts the records, and reads none that the filters do not.
func (s *Selection) Count() (count int, err error) {
	if s.probes() {
		return s.probed, s.failure()
	}
	for _, set := range s.matches() {
		count += set.count()
	}
	return count, s.failure()
}

// afford asks whether the work may go on to some more rows.
func (p *plan) afford(rows int) bool {
	covered := min(rows, p.paid)
	p.paid -= covered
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

// scan visits the entries of a set, once it has paid for them all.
func (p *plan) scan(set subset, visit func(bit uint, e Entry)) {
	if !p.afford(set.count()) {
		return
	}
	for bit, e := range set.entries {
		visit(bit, e)
		if !p.afford(0) { // a visit may read a long text, or other records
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

// Served returns the record that is served at a URI, if any. The URI may name its author by a verified handle.
func (s *Snapshot) Served(uri string) Entry {
	if e := s.Entry(s.WithDID(uri)); e.Exists() && e.absence() == "" {
		return e
	}
	return Entry{}
}

// WithDID rewrites an AT-URI whose authority is a verified handle. It returns any other text as it is.
func (s *Snapshot) WithDID(uri string) string {
	rest, isURI := strings.CutPrefix(uri, scheme)
	if !isURI || strings.HasPrefix(rest, "did:") {
		return uri
	}
	handle, _, _ := strings.Cut(rest, "/")
	if did, _ := s.Identify(handle); did != "" {
		return scheme + did + rest[len(handle):]
	}
	return uri
}
