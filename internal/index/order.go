package index

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"
	"strings"

	"endorsed/internal/index/segment"
	"endorsed/internal/index/table"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// An Order sorts by a top-level scalar, then by URI. The zero Order is sortAt, newest first.
// Absent values come last when descending.
type Order struct {
	Field     string
	Ascending bool
}

// The fields of an Order that are no properties.
const (
	IndexedAt = "#indexedAt"
	// OwnTime is createdAt in any collection. It leaves out the records that have none.
	OwnTime = "#createdAt"
)

// A Cursor is a position in an Order. It has no ordinal, so any process can resume from it.
type Cursor struct {
	Number int64  // a time, an integer or a boolean
	Text   string // the first sortText bytes of a string, which may split a character
	URI    string
}

// sortText keeps cursors short enough for the clients that cap them.
const sortText = 128

// Compare orders cursors, ascending.
func (c Cursor) Compare(other Cursor) int {
	if c.Number != other.Number {
		return cmp.Compare(c.Number, other.Number)
	}
	return cmp.Or(strings.Compare(c.Text, other.Text), strings.Compare(c.URI, other.URI))
}

// position returns where a cursor of an order by time is in t's sorted postings. Nil stays nil.
func (t *Table) position(c *Cursor) *table.Position {
	if c == nil {
		return nil
	}
	return &table.Position{At: c.Number, Name: t.nameAt(c.URI)}
}

// Cursor returns e's position in an order that Query has accepted.
func (e Entry) Cursor(order Order) Cursor {
	read, _ := e.table.cursorReader(order)
	cursor := read(e)
	cursor.Text, cursor.URI = strings.Clone(cursor.Text), e.URI()
	return cursor
}

// cursorReader returns what gives an entry's cursor less its URI, which only ties need.
func (t *Table) cursorReader(order Order) (read func(Entry) Cursor, ok bool) {
	switch order.Field {
	case "":
		return func(e Entry) Cursor { return Cursor{Number: e.SortAt()} }, true
	case IndexedAt:
		return func(e Entry) Cursor { return Cursor{Number: e.IndexedAt()} }, true
	case OwnTime:
		return func(e Entry) Cursor { return Cursor{Number: e.ownTime()} }, true
	}
	s, ok := t.scalar(order.Field)
	return s.cursor, ok
}

func (s scalar) cursor(e Entry) Cursor {
	text, present := s.read(e)
	switch {
	case !present:
		return Cursor{Number: math.MinInt64}
	case s.number != nil:
		number, _ := s.number.parse(text)
		return Cursor{Number: number}
	}
	return Cursor{Text: text[:min(len(text), sortText)]}
}

func (o Order) direction() table.Direction {
	if o.Ascending {
		return table.OldestFirst
	}
	return table.NewestFirst
}

const createdAtField = "createdAt"

// Each collection has a sorted posting for these two orders, and a page walks that until it has enough matches.
// Any other order, and a set with few matches, is sorted when it is asked for.
var bySortAt, byCreatedAt = numbered(0), numbered(1)

func (b *builder) postInOrders(e Entry) {
	b.docs.Rank(e.SortAt())
	b.docs.PostSorted(bySortAt, e.SortAt())
	if createdAt := b.table.layout.createdAt; createdAt != nil {
		b.docs.PostSorted(byCreatedAt, createdAt.cursor(e).Number)
	}
	if e.Dated() {
		b.docs.Post(byCreatedAt)
	}
}

// ownTime is exactly what the sorted posting has, where CreatedAt would move the time zero.
func (e Entry) ownTime() int64 {
	text, _ := e.Value(e.table.collection.Column(createdAtField))
	if at, ok := normalize.Time(text); ok {
		return at
	}
	return e.CreatedAt()
}

// inOrder returns the entries of a set from the query's cursor on, or nil if there is no sorted posting to walk for them.
func (p *plan) inOrder(set subset) iter.Seq2[int64, Entry] {
	key := bySortAt
	switch {
	case set.ords != nil:
		return nil
	case (p.query.Order.Field == createdAtField || p.query.Order.Field == OwnTime) && set.table.layout.createdAt != nil:
		key = byCreatedAt
	case p.query.Order.Field != "":
		return nil
	}
	return set.table.sorted(set.bits, p.query.Order.direction(), set.table.position(p.query.After), key)
}

// A Page is part of a selection.
type Page struct {
	Entries []Entry
	More    bool
}

// Page returns the records that the query's Order, After and First ask for.
func (s *Selection) Page() (Page, error) {
	want := s.plan.query.First + 1 // to tell whether more follow
	entries, found := s.shortcut(want)
	if !found {
		for _, set := range s.matches() {
			entries = append(entries, s.firstOf(set, want)...)
		}
	}
	if len(s.found) > 1 {
		entries = s.plan.query.Order.inOneOrder(entries)
	}
	return Page{entries[:min(len(entries), s.plan.query.First)], len(entries) > s.plan.query.First}, s.plan.failure()
}

func (s *Selection) firstOf(set subset, want int) []Entry {
	// A walk meets a match every size/total steps, and sorting looks at each match
	// once, at the price of many steps. The cheaper grows with the root of the table.
	const stepsToSort = 16
	total, size, ordered := set.count(), int(set.table.rows.Size()), s.plan.inOrder(set)
	if ordered == nil || total*total*stepsToSort <= want*size {
		return s.plan.sort(set, want)
	}
	// One query may walk for many targets, and old links lie at the far end.
	if s.targets != nil && !s.plan.afford(size/(ordinalsPerRow*stepsToSort)) {
		return nil
	}
	entries := make([]Entry, 0, min(want, total))
	for _, e := range ordered {
		entries = append(entries, e)
		if len(entries) == cap(entries) {
			break
		}
	}
	return entries
}

// probes reports whether the query is one filter of an app's, which has counted its matches without finding them.
func (s *Selection) probes() bool {
	if s.probe != nil || s.targets != nil || len(s.plan.runs) != 1 {
		return s.probe != nil
	}
	r, c := s.plan.runs[0], s.plan.query.Where.sole()
	if c.Field == "" {
		c = s.plan.query.Within.sole()
	}
	if filter := r.table.filter(c.Field); filter.Probe != nil && c.Op == Equal && len(c.Values) == 1 && len(r.early)+len(r.latestBy)+len(r.late) == 1 {
		s.probed, s.probe = filter.Probe(s.plan.snapshot, c.Values[0])
	}
	return s.probe != nil
}

// shortcut finds the page of such a query if it has many matches, by testing the table's
// first entries in turn. It gives up once finding them all would be as quick.
func (s *Selection) shortcut(want int) (entries []Entry, found bool) {
	if !s.probes() || s.probed*s.probed <= want*int(s.plan.runs[0].table.rows.Size()) {
		return nil, false
	}
	ordered := s.plan.inOrder(s.plan.runs[0].served())
	if ordered == nil {
		return nil, false
	}
	tested := 0
	for _, e := range ordered {
		tested++
		if !s.plan.afford(1) || tested > s.probed {
			return nil, false
		}
		if s.probe(e) {
			entries = append(entries, e)
		}
		if len(entries) == want {
			break
		}
	}
	return entries, true
}

// A sortable is an entry with its cursor, less the URI.
type sortable struct {
	cursor Cursor
	entry  Entry
}

func (o Order) compare(a, b sortable) int {
	order := a.cursor.Compare(b.cursor)
	if order == 0 {
		order = ByURI(a.entry, b.entry)
	}
	return int(o.direction()) * order
}

func entriesOf(items []sortable) []Entry {
	entries := make([]Entry, len(items))
	for i, item := range items {
		entries[i] = item.entry
	}
	return entries
}

// A top keeps the first few of the items that it is offered, in order.
type top[T any] struct {
	items   []T
	most    int
	compare func(a, b T) int
}

func (t *top[T]) takes(item T) bool {
	return len(t.items) < t.most || t.compare(item, t.items[t.most-1]) < 0
}

// add needs an item that t takes.
func (t *top[T]) add(item T) {
	t.items = t.items[:min(len(t.items), t.most-1)]
	i, _ := slices.BinarySearchFunc(t.items, item, t.compare)
	t.items = slices.Insert(t.items, i, item)
}

// shortlist takes out of a set the entries that their sortAt alone keeps off a page of so many.
func (p *plan) shortlist(set subset, want int) {
	sign := int64(p.query.Order.direction())
	first, last := int64(math.MinInt64), int64(math.MaxInt64)
	if p.query.After != nil {
		first = sign * max(p.query.After.Number, -math.MaxInt64)
	}
	beyond := make([]int64, 0, set.count())
	for bit := range set.bits.EachSet() {
		if rank := sign * set.sortAt(bit); rank > first {
			beyond = append(beyond, rank)
		}
	}
	if len(beyond) > want {
		slices.Sort(beyond)
		last = beyond[want-1]
	}
	for bit := range set.bits.EachSet() {
		if rank := sign * set.sortAt(bit); rank < first || rank > last {
			set.bits.Clear(bit)
		}
	}
}

// sort returns the first entries of a set from the query's cursor on.
func (p *plan) sort(set subset, want int) []Entry {
	if p.query.Order.Field == "" {
		set = set.clone()
		defer table.ReleaseSet(set.bits)
		p.shortlist(set, want)
	}
	order, follows := p.query.Order, func(sortable) bool { return true }
	if p.query.After != nil {
		after, name := Cursor{Number: p.query.After.Number, Text: p.query.After.Text}, set.table.nameAt(p.query.After.URI)
		follows = func(item sortable) bool {
			return int(order.direction())*cmp.Or(item.cursor.Compare(after), strings.Compare(item.entry.doc.Name(), name)) > 0
		}
	}
	read, _ := set.table.cursorReader(order)
	best := top[sortable]{make([]sortable, 0, min(want, set.count())), want, order.compare}
	// Late ordinals come first and tend to be new, which rejects most of the rest at once.
	p.scan(set, func(_ uint, e Entry) {
		if item := (sortable{read(e), e}); best.takes(item) && follows(item) {
			best.add(item)
		}
	})
	return entriesOf(best.items)
}

// inOneOrder sorts the entries of several tables.
func (o Order) inOneOrder(entries []Entry) []Entry {
	all := make([]sortable, len(entries))
	for i, e := range entries {
		read, _ := e.table.cursorReader(o)
		all[i] = sortable{read(e), e}
	}
	slices.SortFunc(all, o.compare)
	return entriesOf(all)
}

// The order by key is that of record keys, and then of URIs. Most keys are times of creation, and unlike sortAt
// no edit moves them. Each segment of a collection has its docs in this order, whatever order they came
// in. So a walk through all records reads each file from start to end, and recent records share their pages.

// A Bookmark finds a record again in a later snapshot of the same index. It takes 8 bytes, and keeps nothing alive.
type Bookmark segment.Key

// At returns a bookmark's entry, unless its row has been dropped.
func (s *Snapshot) At(b Bookmark) Entry {
	for t := range s.collections {
		if e := t.first(segment.Key(b), current); e.Exists() {
			return e
		}
	}
	return Entry{}
}

// keyed is an entry with its record key at hand.
type keyed struct {
	rkey  string
	entry Entry
}

func keyedOf(e Entry) keyed { return keyed{rkeyOf(e.doc.Name()), e} }

// rkeyOf takes a doc's name or a URI.
func rkeyOf(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

func (k keyed) compare(other keyed) int {
	if order := strings.Compare(k.rkey, other.rkey); order != 0 {
		return order
	}
	return ByURI(k.entry, other.entry)
}

// follows reports whether k comes after a URI. All follow "".
func (k keyed) follows(uri string) bool {
	rkey := rkeyOf(uri)
	return k.rkey > rkey || k.rkey == rkey && k.entry.URI() > uri
}

func compareByKey(a, b segment.Doc) int {
	if order := strings.Compare(rkeyOf(a.Name()), rkeyOf(b.Name())); order != 0 {
		return order
	}
	return strings.Compare(a.Name(), b.Name())
}

// sortByKey keeps the order of the versions of one record.
func sortByKey(puts []*Put) {
	type item struct {
		rkey, uri string
		arrival   int
		put       *Put
	}
	items := make([]item, len(puts))
	for i, put := range puts {
		ref := put.Row.(record.Record).Ref
		items[i] = item{string(ref.RKey()), ref.URI, i, put}
	}
	slices.SortFunc(items, func(a, b item) int {
		if order := strings.Compare(a.rkey, b.rkey); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.uri, b.uri), a.arrival-b.arrival)
	})
	for i := range items {
		puts[i] = items[i].put
	}
}

// ByKey yields the current entries of some collections that come after a URI. It reads only as far as it is asked to.
func (s *Snapshot) ByKey(collections []*record.Collection, after string) iter.Seq[Entry] {
	type head struct {
		next keyed
		end  uint32 // past the ordinals of its segment
	}
	return func(yield func(Entry) bool) {
		var heads []head // of each segment, in reverse order
		push := func(t *Table, from, end uint32) {
			if ord, found := t.rows.Flag(current).NextSet(uint(from)); found && uint32(ord) < end {
				h := head{keyedOf(t.entry(uint32(ord))), end}
				i, _ := slices.BinarySearchFunc(heads, h, func(a, b head) int { return b.next.compare(a.next) })
				heads = slices.Insert(heads, i, h)
			}
		}
		for _, c := range collections {
			t := s.Table(c.NSID)
			for base, each := range t.rows.Segments {
				passed := sort.Search(each.Len(), func(doc int) bool { return after == "" || keyedOf(t.entry(base+uint32(doc))).follows(after) })
				push(t, base+uint32(passed), base+uint32(each.Len()))
			}
		}
		for len(heads) > 0 {
			first := heads[len(heads)-1]
			if !yield(first.next.entry) {
				return
			}
			heads = heads[:len(heads)-1]
			push(first.next.entry.table, first.next.entry.ord+1, first.end)
		}
	}
}

// NextByKey picks, each once, those of some entries that come next after a URI.
func NextByKey(entries iter.Seq[Entry], after string, most int) (next []Bookmark, last bool) {
	var lowest []keyed
	var ceiling keyed
	trim := func() {
		slices.SortFunc(lowest, keyed.compare)
		lowest = slices.Compact(lowest)
		if len(lowest) > most {
			lowest, ceiling = lowest[:most], lowest[most]
		}
	}
	for e := range entries {
		k := keyedOf(e)
		if !k.follows(after) || ceiling.entry.Exists() && k.compare(ceiling) >= 0 {
			continue
		}
		lowest = append(lowest, k)
		if len(lowest) == 2*most {
			trim()
		}
	}
	trim()
	next = make([]Bookmark, len(lowest))
	for i, k := range lowest {
		next[i] = Bookmark(k.entry.table.key(names, k.entry.URI()))
	}
	return next, !ceiling.entry.Exists()
}
