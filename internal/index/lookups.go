package index

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/index/segment"
	"endorsed/internal/index/table"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// filter returns a promoted filter, or the zero Filter.
func (t *Table) filter(name string) Filter {
	for _, filter := range t.rules.Filters {
		if filter.Name == name {
			return filter
		}
	}
	return Filter{}
}

// keys returns values as the index has them, each once. It leaves out those that the filter refuses, and names the first.
func (f Filter) keys(values []string) (keys []string, refusal error) {
	for _, value := range values {
		key, err := value, error(nil)
		switch {
		case f.Key != nil:
			key, err = f.Key(value)
		case f.Type == ByDID:
			_, err = syntax.ParseDID(value)
		}
		if err == nil {
			keys = append(keys, key)
		} else if refusal == nil {
			refusal = fmt.Errorf("%s %.100q: %w", f.Name, value, err)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), refusal
}

// lookup returns nil for a comparison that needs a scan. With an error, the lookup is that of the other values.
func (r *run) lookup(c Condition) (lookup, error) {
	filter, exact := r.table.filter(c.Field), c.Op == In || c.Op == Equal
	switch {
	case c.Op == Equal && len(c.Values) == 1 && filter.Flags[c.Values[0]] != "":
		return func(found *bitset.BitSet) { found.InPlaceUnion(r.table.rows.Flag(filter.Flags[c.Values[0]])) }, nil
	case exact && (filter.Paths != nil || filter.Find != nil):
		keys, err := filter.keys(c.Values)
		return func(found *bitset.BitSet) { r.addPromoted(found, filter, keys) }, err
	case filter.Join != nil:
		return nil, nil
	case exact && c.Field == Author:
		return r.table.postedUnder(authors, c.Values), nil
	case exact && c.Field == "uri":
		return func(found *bitset.BitSet) {
			for _, uri := range c.Values {
				addEntry(found, r.table.find(uri))
			}
		}, nil
	case c.Field == "uri" || c.Field == Author:
		return nil, nil
	case c.Op == IsNull && r.table.isNested(c.Field):
		return r.presenceLookup(c), nil
	case c.Op == InFold || c.Op == EqualFold:
		return r.foldedLookup(c), nil
	}
	return r.tokenLookup(c), nil
}

func addEntry(set *bitset.BitSet, e Entry) {
	if e.Exists() {
		set.Set(uint(e.ord))
	}
}

func (t *Table) lookupOf(keys ...segment.Key) lookup {
	return func(found *bitset.BitSet) { t.rows.AddPosted(found, keys...) }
}

func (t *Table) postedUnder(in space, texts []string) lookup {
	return func(found *bitset.BitSet) { t.addUnder(found, in, texts) }
}

func (t *Table) addUnder(set *bitset.BitSet, in space, texts []string) {
	t.rows.AddPosted(set, t.snapshot.seed.keys(in, texts)...)
}

// narrow keeps of a set what a lookup finds.
func (t *Table) narrow(set *bitset.BitSet, lookUp lookup) {
	found := t.rows.NewSet()
	defer table.ReleaseSet(found)
	lookUp(found)
	set.InPlaceIntersection(found)
}

// invert turns a set into the ordinals that it lacks.
func (t *Table) invert(set *bitset.BitSet) { set.FlipRange(0, uint(t.rows.Size())) }

func (r *run) foldedLookup(c Condition) lookup {
	column := r.table.collection.Column(pathOfField(c.Field))
	isLong := func(text string) bool { return len(text) > record.ShortValue }
	isText := !r.table.isNested(c.Field) && slices.Contains(r.table.layout.textColumns, column)
	if !isText || slices.ContainsFunc(c.Values, isLong) || c.Op == EqualFold && len(c.Values) != 1 {
		return nil
	}
	return r.table.postedUnder(foldedSpace(column), slices.Collect(maps.Keys(setOf(c.Values, lowerASCII))))
}

func (r *run) addPromoted(found *bitset.BitSet, f Filter, keys []string) {
	for _, path := range f.Paths {
		r.table.addUnder(found, r.plan.snapshot.seed.space(string(path)), keys)
	}
	if f.Find == nil {
		return
	}
	for e := range f.Find(r.plan.snapshot, keys) {
		addEntry(found, e)
	}
}

// isRange reports whether c is no more than a bound on a createdAt that is a datetime.
func (r *run) isRange(c Condition) bool {
	bounds := c.Op == Equal || c.Op != NotEqual && orderings[c.Op] != nil
	if !bounds || len(c.Values) != 1 || pathOfField(c.Field) != createdAtField || c.Not || c.All != nil || c.Any != nil {
		return false
	}
	return r.table.layout.createdAt != nil && isTime(r.typeAt(createdAtField))
}

// compileRange walks the part of the sorted posting of createdAt that lies within all of some bounds.
func (r *run) compileRange(bounds []Condition) (filter, error) {
	first, last := int64(math.MinInt64+1), int64(math.MaxInt64) // the lowest of all stands for an absent one
	for _, c := range bounds {
		at, ok := normalize.Time(c.Values[0])
		if !ok {
			return nil, fmt.Errorf("%s: %w", createdAtField, datetimes.errIllTyped(c.Values[0]))
		}
		switch c.Op {
		case Greater:
			first = max(first, at+1)
		case AtLeast:
			first = max(first, at)
		case Less:
			last = min(last, at-1)
		case AtMost:
			last = min(last, at)
		default:
			first, last = max(first, at), min(last, at)
		}
	}
	test := func(e Entry) bool {
		at := r.table.layout.createdAt.cursor(e).Number
		return first <= at && at <= last
	}
	rows := func() int { return r.table.rows.CountBetween(byCreatedAt, first, last) / ordinalsPerRow }
	walk := func(found *bitset.BitSet) {
		if r.plan.afford(rows()) {
			r.table.rows.AddBetween(found, byCreatedAt, first, last)
		}
	}
	return r.either(test, walk, rows), nil
}

// A token is a hash of a path and of a short value or a URI there, in its normal form. A filter on a nested value is a
// lookup of tokens where that is exact. Otherwise its tokens narrow the set, and that property of the rest is parsed.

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
	return func(found *bitset.BitSet) { r.table.addTokens(found, path, c.Values) }
}

func (t *Table) addTokens(found *bitset.BitSet, path string, texts []string) {
	keys := make([]segment.Key, len(texts))
	for i, text := range texts {
		keys[i] = tokenKey(record.Path(path), text)
	}
	t.rows.AddPosted(found, keys...)
}

// typeAt takes the first of a union's, since only a property that its members agree on has a filter.
func (r *run) typeAt(path string) *lexicon.Type {
	if types := r.table.collection.Schema.At(path); len(types) > 0 {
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
		r.table.rows.AddPosted(found, tokenKey(record.Present, property))
		if c.Values[0] == "true" {
			r.table.invert(found)
		}
	}
}

// nestedTest reads a record's top-level property.
func (r *run) nestedTest(c Condition) (func(Entry) bool, error) {
	property, _, _ := strings.Cut(c.Field[1:], ".")
	c.Field = c.Field[1+len(property):]
	test, err := r.partTest("."+property, c)
	column, of := r.table.collection.Nested(property)
	var scanner jsontree.Scanner
	return func(e Entry) bool {
		json, _ := e.Value(column)
		value := scanner.Scan(json)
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

const maxTypeahead = 500 // bytes, as for any other search

// searchFilter keeps the records that have every term. A query with no term
// in it, such as stop words alone, matches nothing; a blank one is no filter.
func (r *run) searchFilter() filter {
	query := strings.TrimSpace(r.plan.query.Search)
	if query == "" {
		return nil
	}
	return r.lookedUp(func(found *bitset.BitSet) {
		r.table.invert(found)
		r.narrowByWords(found, query)
		if r.plan.query.SearchLinks {
			r.table.rows.AddPosted(found, tokenKey(record.Anywhere, query))
		}
	})
}

func (r *run) narrowByWords(set *bitset.BitSet, query string) {
	if r.table.collection.Typeahead {
		r.narrowByTypeahead(set, query)
		return
	}
	terms := normalize.QueryTerms(query)
	if len(terms) == 0 {
		set.ClearAll()
	}
	for _, term := range terms {
		r.table.narrow(set, r.table.lookupOf(hash(term).in(names)))
		if set.None() {
			break
		}
	}
}

// narrowByTypeahead keeps the profile of a handle, or else those in which each
// word of the query begins a word of the text or of the account's handle.
func (r *run) narrowByTypeahead(set *bitset.BitSet, query string) {
	if actor := r.plan.snapshot.withHandle(query); actor.Exists() {
		r.table.narrow(set, r.table.postedUnder(authors, []string{actor.doc.Name()}))
		return
	}
	prefixes := normalize.Words(strings.ToValidUTF8(query[:min(len(query), maxTypeahead)], ""))
	if len(prefixes) == 0 {
		set.ClearAll()
	}
	for _, prefix := range prefixes {
		if set.None() || !r.plan.afford(0) {
			break
		}
		r.narrowByPrefix(set, prefix)
	}
}

func (r *run) narrowByPrefix(set *bitset.BitSet, prefix string) {
	having := r.beginning(r.table, prefix, func(e Entry) iter.Seq[string] { return e.row().targets(record.Word).all })
	actors := &r.plan.snapshot.tables[actorTable]
	named := r.beginning(actors, prefix, func(e Entry) iter.Seq[string] { return slices.Values(handleWords(e.status().Handle)) })
	defer table.ReleaseSet(named)
	defer table.ReleaseSet(having)
	r.plan.scan(actors.whole(named), func(_ uint, actor Entry) { r.table.rows.AddPosted(having, r.table.key(authors, actor.doc.Name())) })
	set.InPlaceIntersection(having)
}

// beginning returns the visible entries of a table that have a word with a prefix.
func (r *run) beginning(t *Table, prefix string, words func(Entry) iter.Seq[string]) *bitset.BitSet {
	set := t.rows.NewSet()
	low, high := wordRange(prefix)
	t.rows.AddKeyRange(set, low, high)
	set.InPlaceIntersection(t.rows.Flag(visible))
	if len(prefix) <= wordBytes {
		return set
	}
	r.plan.keep(t.whole(set), func(e Entry) bool {
		for word := range words(e) {
			if strings.HasPrefix(word, prefix) {
				return true
			}
		}
		return false
	})
	return set
}

// labelFilter compiles the query's lists of labels.
func (r *run) labelFilter() (f filter) {
	q := &r.plan.query
	if len(q.Labels) > 0 {
		f = append(f, r.labelled(q.Labels, true, r.table.rules.AccountLabels)...)
	}
	if len(q.ExcludeLabels) > 0 {
		// The labels that authors give their own records can only leave those out, or anyone could claim a labeler's praise.
		own := r.lookedUp(r.table.postedUnder(r.plan.snapshot.seed.space(string(record.SelfLabel)), q.ExcludeLabels))
		f = append(f, noneOf(r.labelled(q.ExcludeLabels, true, r.table.rules.AccountLabels), own)...)
	}
	if len(q.AuthorLabels) > 0 {
		f = append(f, r.labelled(q.AuthorLabels, false, true)...)
	}
	if len(q.ExcludeAuthorLabels) > 0 {
		f = append(f, noneOf(r.labelled(q.ExcludeAuthorLabels, false, true))...)
	}
	return f
}

// labelled keeps the records that any labeler has given any of some values, itself or by its account.
func (r *run) labelled(values []string, itself, byAccount bool) filter {
	return r.lookedUp(func(found *bitset.BitSet) {
		for _, src := range r.plan.snapshot.index.labelers {
			for _, value := range values {
				if itself {
					found.InPlaceUnion(r.table.rows.Flag(labelFlag(false, src, value)))
				}
				if byAccount {
					found.InPlaceUnion(r.table.rows.Flag(labelFlag(true, src, value)))
				}
			}
		}
	})
}

// A LabelTest asks for a label on a record, or on its author.
type LabelTest struct {
	OnAuthor bool
	// Ended also takes a labeler's newest word if that is a negation or has expired.
	Ended bool
	// Source and Value have the comparisons that the one label must satisfy. They need no Field.
	Source, Value []Condition
}

func (r *run) compileLabel(test LabelTest) (filter, error) {
	isSource, errSource := r.matchAll(test.Source)
	isValue, errValue := r.matchAll(test.Value)
	matches := func(src, value string) bool {
		return slices.Contains(r.plan.snapshot.index.labelers, syntax.DID(src)) && isSource(src) && isValue(value)
	}
	add := r.addByLabelFlags
	if test.Ended {
		add = r.addByLabelRows
	}
	return r.lookedUp(func(found *bitset.BitSet) { add(found, test.OnAuthor, matches) }), cmp.Or(errSource, errValue)
}

func (r *run) addByLabelFlags(found *bitset.BitSet, onAuthor bool, matches func(src, value string) bool) {
	for _, l := range r.table.labellings() {
		if l.onAccount == onAuthor && matches(string(l.src), l.value) {
			found.InPlaceUnion(l.set)
		}
	}
}

// addByLabelRows visits every label, since only those in force are flags.
func (r *run) addByLabelRows(found *bitset.BitSet, onAuthor bool, matches func(src, value string) bool) {
	labels := &r.plan.snapshot.tables[labelTable]
	r.plan.scan(labels.whole(labels.rows.Flag(current)), func(_ uint, row Entry) {
		switch l := row.label(); {
		case !matches(string(l.Src), l.Val):
		case onAuthor:
			r.table.rows.AddPosted(found, r.table.key(authors, l.URI))
		default:
			addEntry(found, r.table.find(l.URI))
		}
	})
}

// matchAll makes one test of some comparisons of a text that is never absent.
func (r *run) matchAll(comparisons []Condition) (func(string) bool, error) {
	var tests []func(string, bool) bool
	for _, c := range comparisons {
		test, err := r.comparison(nil, c)
		if err != nil {
			return nil, err
		}
		tests = append(tests, test)
	}
	return func(text string) bool {
		return !slices.ContainsFunc(tests, func(test func(string, bool) bool) bool { return !test(text, true) })
	}, nil
}
