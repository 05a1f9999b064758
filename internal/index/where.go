package index

import (
	"fmt"

	"github.com/bits-and-blooms/bitset"
)

// A Condition holds when all of its parts do. The zero Condition always holds.
type Condition struct {
	// Field, if set, is tested by Op. It is a promoted Filter, "uri", "did", a
	// top-level scalar or any Property. Nested values take Equal, In, IsNull and AnyItem.
	Field string
	Op    Op
	// Values has one value, or any number for In and InFold: a string's text, or
	// an integer or boolean as JSON.
	Values []string
	// Item has what one item must satisfy, for AnyItem. Its fields go on from the array's; "" is the item itself.
	Item []Condition
	// Label, if set, is the test in place of Op.
	Label *LabelTest

	All []Condition
	Any []Condition // no part when nil; false when empty
}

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
	AnyItem    Op = "any"
)

// sole returns the one comparison that c comes to, or the zero Condition.
func (c Condition) sole() Condition {
	switch {
	case c.Any != nil:
	case c.Field == "" && len(c.All) == 1:
		return c.All[0].sole()
	case len(c.All) == 0:
		return c
	}
	return Condition{}
}

// narrow removes from a set the entries that fail c.
func (r *run) narrow(set *bitset.BitSet, c Condition) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	if c.Field != "" || c.Label != nil {
		if err := r.narrowByField(set, c); err != nil {
			return err
		}
	}
	// Lookups go first, to leave the scans less to look at.
	for _, indexed := range []bool{true, false} {
		for _, part := range c.All {
			if (r.lookup(part) != nil) != indexed {
				continue
			}
			if err := r.narrow(set, part); err != nil {
				return err
			}
		}
	}
	if c.Any == nil {
		return nil
	}
	if err := r.prepay(set, c.Any); err != nil {
		return err
	}
	unmatched := set.Clone()
	for _, part := range c.Any {
		matched := unmatched.Clone()
		if err := r.narrow(matched, part); err != nil {
			return err
		}
		unmatched.InPlaceDifference(matched)
	}
	set.InPlaceDifference(unmatched)
	return nil
}

// prepay charges at once for the alternatives that scan a whole set, so that too many are refused before the first.
func (r *run) prepay(set *bitset.BitSet, alternatives []Condition) error {
	scans := 0
	for _, c := range alternatives {
		if sole := c.sole(); sole.Field != "" && r.lookup(sole) == nil {
			scans++
		}
	}
	rows := scans * int(set.Count())
	err := r.afford(rows)
	r.paid += rows
	return err
}

func (r *run) narrowByLookup(set *bitset.BitSet, lookUp lookup) error {
	found := r.none()
	err := lookUp(found)
	intersect(set, found)
	return err
}

func (r *run) narrowByField(set *bitset.BitSet, c Condition) error {
	if lookUp := r.lookup(c); lookUp != nil {
		return r.narrowByLookup(set, lookUp)
	}
	if r.isNested(c.Field) {
		return r.narrowByNested(set, c)
	}
	s, ok := r.scalar(c.Field)
	if join := r.filter(c.Field).Join; join != nil {
		s, ok = scalar{read: join, joined: true}, true
	}
	if !ok {
		return fmt.Errorf("%s cannot be filtered by %s with %s", r.collection.NSID, c.Field, c.Op)
	}
	test, err := s.test(c.Op, c.Values)
	if err != nil {
		return fmt.Errorf("%s: %w", pathOfField(c.Field), err)
	}
	return r.keep(r.Table, set, test)
}
