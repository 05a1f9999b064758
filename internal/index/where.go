package index

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/bits-and-blooms/bitset"
)

// A Condition holds when all of its parts do. The zero Condition always holds.
type Condition struct {
	// Field, if set, is tested by Op. It is a promoted Filter, "uri", Author, a top-level scalar or any Property.
	Field string
	Op    Op
	// Values has one value, or any number for In and InFold: a string's text, or
	// an integer or boolean as JSON.
	Values []string
	// Item has what one item must satisfy, for AnyItem. Its fields go on from the array's; "" is the item itself.
	Item []Condition
	// Links has the records that must point at the value, for LinkedFrom.
	Links *Links
	// Label, if set, is the test in place of Op.
	Label *LabelTest

	All []Condition
	Any []Condition // no part when nil; false when empty
	// Not turns the whole round.
	Not bool
}

// Author stands for a record's author, as a Field or in place of a path.
const Author = "did"

// An Op is a comparison, named as in GraphQL.
type Op string

// The comparisons. An absent value satisfies only NotEqual and IsNull.
const (
	Equal      Op = "eq"
	NotEqual   Op = "neq"
	In         Op = "in"
	IsNull     Op = "isNull"
	EqualFold  Op = "eqi" // ASCII case only
	InFold     Op = "ini"
	Contains   Op = "contains" // caseless
	StartsWith Op = "startsWith"
	Greater    Op = "gt"
	AtLeast    Op = "gte"
	Less       Op = "lt"
	AtMost     Op = "lte"
	LinkedFrom Op = "linkedFrom"
	AnyItem    Op = "any"
)

// sole returns the one comparison that c comes to, or the zero Condition.
func (c Condition) sole() Condition {
	switch {
	case c.Any != nil || c.Not:
	case c.Field == "" && len(c.All) == 1:
		return c.All[0].sole()
	case len(c.All) == 0:
		return c
	}
	return Condition{}
}

// A filter is a compiled condition: steps that each remove from a set the records that fail them.
type filter []step

type step struct {
	method
	narrow func(subset)
}

// A method is how a step works. The cheaper go first, to leave the scans less to read.
type method int

const (
	byLookup method = iota // it reads postings, and no record
	byEither               // whichever is less work for the set at hand
	byScan                 // it reads each record of the set
)

func (f filter) narrow(set subset) {
	for _, s := range f {
		s.narrow(set)
	}
}

func (f filter) inOrder() filter {
	slices.SortStableFunc(f, func(a, b step) int { return cmp.Compare(a.method, b.method) })
	return f
}

func (f filter) costliest() (most method) {
	for _, s := range f {
		most = max(most, s.method)
	}
	return most
}

func (r *run) compile(c Condition) (filter, error) {
	f, err := r.compileField(c)
	if err != nil {
		return nil, err
	}
	ranges, others := partition(c.All, r.isRange)
	if ranges != nil {
		within, err := r.compileRange(ranges)
		if err != nil {
			return nil, err
		}
		f = append(f, within...)
	}
	for _, part := range others {
		more, err := r.compile(part)
		if err != nil {
			return nil, err
		}
		f = append(f, more...)
	}
	if c.Any != nil {
		alternatives := make([]filter, len(c.Any))
		for i, part := range c.Any {
			alternatives[i], err = r.compile(part)
			if err != nil {
				return nil, err
			}
		}
		f = append(f, r.anyOf(alternatives)...)
	}
	if c.Not {
		return noneOf(f.inOrder()), nil
	}
	return f.inOrder(), nil
}

func (r *run) compileField(c Condition) (filter, error) {
	c.All, c.Any, c.Not = nil, nil, false
	switch {
	case c.Label != nil:
		return r.compileLabel(*c.Label)
	case c.Field == "":
		return nil, nil
	case r.isRange(c):
		return r.compileRange([]Condition{c})
	case c.leaf().Op == LinkedFrom:
		return r.compileLinkedFrom(c)
	}
	if lookUp, err := r.lookup(c); lookUp != nil || err != nil {
		return r.lookedUp(lookUp), err
	}
	test, err := r.test(c)
	return append(r.tokensWithin(c), r.scanning(test)...), err
}

// test compiles a comparison for one record at a time.
func (r *run) test(c Condition) (func(Entry) bool, error) {
	if r.isNested(c.Field) {
		return r.nestedTest(c)
	}
	s, ok := r.scalar(c.Field)
	join := r.filter(c.Field).Join
	if join != nil {
		s, ok = scalar{read: join}, true
	}
	if !ok {
		return nil, r.errCannotFilter(c.Field, c.Op)
	}
	holds, err := r.comparison(s.number, c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pathOfField(c.Field), err)
	}
	return func(e Entry) bool {
		text, present := s.read(e)
		return (present || join == nil) && holds(text, present)
	}, nil
}

func (r *run) errCannotFilter(field string, op Op) error {
	return fmt.Errorf("%s cannot be filtered by %s with %s", r.collection.NSID, pathOfField(field), op)
}

func (r *run) scanning(test func(Entry) bool) filter {
	return filter{{byScan, func(set subset) { r.plan.keep(set, test) }}}
}

// A lookup adds the matches of a comparison to a set, without reading the other records.
type lookup func(found *bitset.BitSet)

func (r *run) lookedUp(lookUp lookup) filter {
	found := r.remembered(r.Table, lookUp)
	return filter{{byLookup, func(set subset) { set.intersect(found()) }}}
}

// remembered returns what gives a lookup's result, which it keeps for the next time. A snapshot lends only so many sets.
// Past those, a result is kept once it has been wanted twice, and its memory is paid for.
func (r *run) remembered(t *Table, lookUp lookup) func() *bitset.BitSet {
	var found *bitset.BitSet
	again := false
	return func() *bitset.BitSet {
		if found != nil {
			return found
		}
		set, lent := t.borrow()
		if !again || r.plan.afford(int(t.size())/(8*keptPerRow)) {
			lookUp(set)
		}
		if lent || again {
			found = set
		}
		again = true
		return set
	}
}

// either tests records one by one until that has come to more rows than the lookup
// would read, and looks up from then on. So it does at most twice the work of the better way.
func (r *run) either(test func(Entry) bool, lookUp lookup, lookupRows func() int) filter {
	found, tested := r.remembered(r.Table, lookUp), 0
	rows := sync.OnceValue(lookupRows)
	return filter{{byEither, func(set subset) {
		tested += set.count()
		if tested <= rows() {
			r.plan.keep(set, test)
		} else {
			set.intersect(found())
		}
	}}}
}

// noneOf keeps the records that fail each of some filters.
func noneOf(filters ...filter) filter {
	return filter{{slices.Concat(filters...).costliest(), func(set subset) {
		for _, f := range filters {
			matched := set.clone()
			f.narrow(matched)
			set.bits.InPlaceDifference(matched.bits)
			release(matched.bits)
		}
	}}}
}

// anyOf charges at once for the alternatives that scan a whole set, so that too many are refused before the first.
func (r *run) anyOf(alternatives []filter) filter {
	scans := 0
	for _, f := range alternatives {
		if len(f) > 0 && f[0].method == byScan {
			scans++
		}
	}
	some := noneOf(noneOf(alternatives...))
	return filter{{some.costliest(), func(set subset) {
		if rows := scans * set.count(); r.plan.afford(rows) {
			r.plan.paid += rows
			some.narrow(set)
		}
	}}}
}
