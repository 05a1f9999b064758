package index

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/table"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
	"endorsed/normalize"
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

// Author stands for a record's author, as a Field or instead of a path.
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

// A filter can be answered in two ways. A lookup unites and intersects postings, and reads no record, so it costs by its
// matches in the whole table. A scan tests each record that is still in the set, and is charged for them all. So lookups
// go first, and scans read what they leave. What a query has looked up is kept for all the selections that share it.

// A filter is a compiled condition: steps that each remove from a set the records that fail them.
type filter []step

type step struct {
	method method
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
	if r.table.isNested(c.Field) {
		return r.nestedTest(c)
	}
	s, ok := r.table.scalar(c.Field)
	join := r.table.filter(c.Field).Join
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
	return fmt.Errorf("%s cannot be filtered by %s with %s", r.table.collection.NSID, pathOfField(field), op)
}

func (r *run) scanning(test func(Entry) bool) filter {
	return filter{{byScan, func(set subset) { r.plan.keep(set, test) }}}
}

// A lookup adds the matches of a comparison to a set, without reading the other records.
type lookup func(found *bitset.BitSet)

func (r *run) lookedUp(lookUp lookup) filter {
	found := r.remembered(lookUp)
	return filter{{byLookup, func(set subset) { set.intersect(found()) }}}
}

// remembered returns what gives a lookup's result, which it keeps for the next time. A snapshot lends only so many sets.
// Past those, a result is kept once it has been wanted twice, and its memory is charged for.
func (r *run) remembered(lookUp lookup) func() *bitset.BitSet {
	var found *bitset.BitSet
	again := false
	return func() *bitset.BitSet {
		if found != nil {
			return found
		}
		set, lent := r.table.borrowSet()
		if !again || r.plan.afford(int(r.table.rows.Size())/(8*keptPerRow)) {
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
	found, tested := r.remembered(lookUp), 0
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
			table.ReleaseSet(matched.bits)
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
			r.plan.prepaid += rows
			some.narrow(set)
		}
	}}}
}

// A scalar is something that entries can be compared and sorted by.
type scalar struct {
	read func(Entry) (text string, present bool)
	// number is nil for text and booleans.
	number *numberType
}

// A numberType is a type whose values are compared as numbers.
type numberType struct {
	parse func(text string) (int64, bool)
	// form names the type and says how it is written, with an example.
	form string
}

var (
	integers  = &numberType{parseInteger, "an integer, which is a whole number of at most 64 bits, such as 42"}
	datetimes = &numberType{normalize.Time, `a datetime, which is a date, a time and a zone as in RFC 3339, such as "2026-12-01T00:00:00Z"`}
)

func (t *numberType) errIllTyped(value string) error {
	return fmt.Errorf("%.60q is not %s", value, t.form)
}

func isTime(t *lexicon.Type) bool { return t.Format == "datetime" }

func numberOf(t *lexicon.Type) *numberType {
	switch {
	case t.Kind == lexicon.Integer:
		return integers
	case isTime(t):
		return datetimes
	}
	return nil
}

func parseInteger(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}

func (t *Table) scalar(name string) (scalar, bool) {
	switch name {
	case "uri":
		return scalar{read: func(e Entry) (string, bool) { return e.URI(), true }}, true
	case Author:
		return scalar{read: func(e Entry) (string, bool) { return e.did(), true }}, true
	}
	return columnOf(t.collection, pathOfField(name))
}

// columnOf returns a top-level scalar.
func columnOf(c *record.Collection, name string) (scalar, bool) {
	column := c.Column(name)
	i := slices.IndexFunc(c.Schema.Fields, func(f lexicon.Field) bool { return f.Name == name })
	if column < 0 || i < 0 {
		return scalar{}, false
	}
	return scalar{func(e Entry) (string, bool) { return e.Value(column) }, numberOf(c.Schema.Fields[i].Type)}, true
}

// comparison compiles an operator for a value that may be absent, at any depth. number is as for a scalar.
func (r *run) comparison(number *numberType, c Condition) (func(text string, present bool) bool, error) {
	var match func(string) bool
	var err error
	switch {
	case c.Op == LinkedFrom:
		var from *linker
		from, err = r.linker(c.Links)
		match = from.pointsAt
	case len(c.Values) != 1 && c.Op != In && c.Op != InFold:
		err = fmt.Errorf("%s takes one value", c.Op)
	case c.Op == IsNull:
		return func(_ string, present bool) bool { return present != (c.Values[0] == "true") }, nil
	case number != nil:
		match, err = matchNumber(number, c.Op, c.Values)
	default:
		match, err = matchText(c.Op, c.Values)
	}
	absent := c.Op == NotEqual
	return func(text string, present bool) bool { return present && match(text) || !present && absent }, err
}

func matchText(op Op, values []string) (func(string) bool, error) {
	switch op {
	case Equal, In, NotEqual:
		set := setOf(values, normalize.URL)
		return func(text string) bool { return set[normalize.URL(text)] != (op == NotEqual) }, nil
	case EqualFold, InFold:
		set := setOf(values, lowerASCII)
		return func(text string) bool { return set[lowerASCII(text)] }, nil
	case StartsWith:
		prefix, lower := []byte(strings.ToLower(values[0])), lowerer()
		enough := utf8.UTFMax * len(prefix)
		return func(text string) bool { return bytes.HasPrefix(lower(text[:min(len(text), enough)]), prefix) }, nil
	case Contains:
		part, lower := []byte(strings.ToLower(values[0])), lowerer()
		return func(text string) bool { return bytes.Contains(lower(text), part) }, nil
	}
	return nil, fmt.Errorf("%s does not apply to text", op)
}

// orderings has the results of cmp.Compare that satisfy each operator.
var orderings = map[Op][]int{NotEqual: {-1, +1}, Greater: {+1}, AtLeast: {0, +1}, Less: {-1}, AtMost: {-1, 0}}

func matchNumber(number *numberType, op Op, values []string) (func(string) bool, error) {
	set, bound := map[int64]bool{}, int64(0)
	for _, value := range values {
		var ok bool
		bound, ok = number.parse(value)
		if !ok {
			return nil, number.errIllTyped(value)
		}
		set[bound] = true
	}
	accepted := orderings[op]
	if accepted == nil && op != Equal && op != In {
		return nil, fmt.Errorf("%s does not apply to numbers and times", op)
	}
	return func(text string) bool {
		n, _ := number.parse(text)
		if accepted == nil {
			return set[n]
		}
		return slices.Contains(accepted, cmp.Compare(n, bound))
	}, nil
}

func setOf(values []string, key func(string) string) map[string]bool {
	set := make(map[string]bool, len(values))
	for _, value := range values {
		set[key(value)] = true
	}
	return set
}

// lowerer returns a strings.ToLower whose result lasts until its next call, and so costs a scan no allocation.
func lowerer() func(text string) []byte {
	var lower []byte
	return func(text string) []byte {
		lower = appendLower(lower[:0], bytesOf(text))
		return lower
	}
}

// appendLower takes eight bytes at a step where they are all ASCII, which halves the time of a scan.
func appendLower(lower, text []byte) []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for len(text) > 0 {
		if len(text) < 8 || binary.LittleEndian.Uint64(text)&highs != 0 {
			r, size := utf8.DecodeRune(text)
			lower, text = utf8.AppendRune(lower, unicode.ToLower(r)), text[size:]
			continue
		}
		// Each sum sets the high bit of the bytes from its letter on.
		word := binary.LittleEndian.Uint64(text)
		capitals := (word + ones*(0x80-'A')) &^ (word + ones*(0x80-'Z'-1)) & highs
		lower, text = binary.LittleEndian.AppendUint64(lower, word|capitals>>2), text[8:]
	}
	return lower
}

func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}
