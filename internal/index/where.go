package index

import (
	"context"
	"fmt"

	"github.com/bits-and-blooms/bitset"
)

// A Condition holds when all of its parts do. The zero Condition always holds.
type Condition struct {
	// Field, if set, is tested by Op. It is a promoted Filter, a top-level
	// scalar, "uri" or "did".
	Field string
	Op    Op
	// Values has one value, or any number for In and InFold: a string's text, or
	// an integer or boolean as JSON.
	Values []string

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
)

func (c Condition) isLookup() bool { return c.Op == Equal || c.Op == In }

// narrow removes from bits the entries that fail c.
func (x *Index) narrow(ctx context.Context, t *Table, bits *bitset.BitSet, c Condition) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.Field != "" {
		if err := x.narrowByField(t, bits, c); err != nil {
			return err
		}
	}
	// Lookups go first, to leave the scans less to look at.
	for _, indexed := range []bool{true, false} {
		for _, part := range c.All {
			if t.indexed(part) != indexed {
				continue
			}
			if err := x.narrow(ctx, t, bits, part); err != nil {
				return err
			}
		}
	}
	if c.Any == nil {
		return nil
	}
	unmatched := bits.Clone()
	for _, part := range c.Any {
		matched := unmatched.Clone()
		if err := x.narrow(ctx, t, matched, part); err != nil {
			return err
		}
		unmatched.InPlaceDifference(matched)
	}
	bits.InPlaceDifference(unmatched)
	return nil
}

func (t *Table) indexed(c Condition) bool {
	return c.isLookup() && (c.Field == "uri" || c.Field == "did" || t.filter(c.Field).canLookUp())
}

func (x *Index) narrowByField(t *Table, bits *bitset.BitSet, c Condition) error {
	filter := t.filter(c.Field)
	switch {
	case c.isLookup() && filter.canLookUp():
		keys, err := filter.keys(c.Values)
		if err != nil {
			return err
		}
		intersect(bits, x.lookUp(t, filter, keys))
	case c.Field == "did" && c.isLookup():
		intersect(bits, t.by(c.Values...))
	case c.Field == "uri" && c.isLookup():
		named := t.none()
		for _, uri := range c.Values {
			if e := t.find(uri); e != nil {
				named.Set(uint(e.slot))
			}
		}
		intersect(bits, named)
	default:
		s, ok := t.scalar(c.Field)
		if filter.Join != nil {
			s, ok = scalar{read: func(e *Entry) (string, bool) { return filter.Join(Snapshot{x}, e) }, joined: true}, true
		}
		if !ok {
			return fmt.Errorf("%s cannot be filtered by %s with %s", t.collection.NSID, c.Field, c.Op)
		}
		test, err := s.test(c.Op, c.Values)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Field, err)
		}
		t.keep(bits, test)
	}
	return nil
}
