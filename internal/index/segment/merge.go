package segment

import (
	"context"
	"io"
	"math"
	"slices"
)

// Dropped is the new number of a doc that a merge leaves out.
const Dropped = math.MaxUint32

// A Merge makes one segment of the kept docs of several.
type Merge struct {
	Sources []*Segment
	Keep    func(source int, doc uint32) bool
	// Compare, if set, is the order that each source has its docs in, and that the
	// result will. Otherwise the sources follow each other.
	Compare func(a, b Doc) int

	// Numbers has afterwards, for each source, the new number of each of its docs.
	Numbers [][]uint32
	// origins has the source and the old number of each kept doc.
	origins []origin
}

type origin struct{ source, doc uint32 }

// InMemory makes the segment. It fails if ctx ends, or if a source is damaged.
func (m *Merge) InMemory(ctx context.Context) (*Segment, error) {
	size := 0
	for _, s := range m.Sources {
		size += len(s.data)
	}
	w := &writer{pending: make([]byte, 0, size)}
	if err := m.write(ctx, w); err != nil {
		return nil, err
	}
	if spare := cap(w.pending) - len(w.pending); spare > len(w.pending)/4 {
		w.pending = slices.Clone(w.pending)
	}
	return inMemory(w.pending), nil
}

// Write writes the segment's bytes, and keeps little more than its dictionary and head in memory.
func (m *Merge) Write(ctx context.Context, to io.Writer) error {
	return m.write(ctx, &writer{to: to, pending: make([]byte, 0, 2*flushBytes)})
}

func (m *Merge) write(ctx context.Context, w *writer) error {
	docs, keys := 0, 0
	for _, s := range m.Sources {
		end := s.beginCopy()
		defer end()
		docs, keys = docs+s.Len(), keys+s.Keys()
	}
	if m.damaged() { // its offsets may lead anywhere
		return ErrDamaged
	}
	m.origins = make([]origin, 0, docs)
	w.dictionary = make([]byte, 0, keys*entryBytes)
	w.offsets = make([]byte, 0, (docs+1)*offsetsBytes)
	w.traits = make([]byte, 0, docs*traitsBytes)
	m.writeRows(w)
	lists := newListMerge(m)
	for key := slices.Min(lists.heads); key != noKey && w.err == nil; key = slices.Min(lists.heads) {
		if err := ctx.Err(); err != nil {
			return err
		}
		lists.write(w, key)
	}
	err := w.finish(func(doc int) string {
		from := m.origins[doc]
		s := m.Sources[from.source]
		return s.Body(from.doc, 0, s.BodySize(from.doc))
	})
	if m.damaged() {
		return ErrDamaged
	}
	return err
}

func (m *Merge) damaged() bool {
	return slices.ContainsFunc(m.Sources, func(s *Segment) bool { return s.damaged.Load() })
}

// writeRows also numbers the docs.
func (m *Merge) writeRows(w *writer) {
	type head struct {
		origin
		row Doc
	}
	var heads []head // the next kept doc of each source, in reverse order
	push := func(next origin) {
		s := m.Sources[next.source]
		for ; int(next.doc) < s.Len() && !m.Keep(int(next.source), next.doc); next.doc++ {
			m.Numbers[next.source][next.doc] = Dropped
		}
		if int(next.doc) == s.Len() {
			return
		}
		h, position := head{next, s.Doc(next.doc)}, len(heads)
		for m.Compare != nil && position > 0 && m.Compare(heads[position-1].row, h.row) < 0 {
			position--
		}
		heads = slices.Insert(heads, position, h)
	}
	m.Numbers = make([][]uint32, len(m.Sources))
	for i, s := range slices.Backward(m.Sources) {
		m.Numbers[i] = make([]uint32, s.Len())
		push(origin{source: uint32(i)})
	}
	for len(heads) > 0 {
		first := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		m.Numbers[first.source][first.doc] = uint32(len(m.origins))
		m.origins = append(m.origins, first.origin)
		s := m.Sources[first.source]
		w.beginDoc(s.Rank(first.doc), s.KeyCount(first.doc))
		w.pending = append(w.pending, first.row...)
		push(origin{first.source, first.doc + 1})
	}
	w.endDocs()
}

// noKey follows every key. A sorted posting with this very key is lost, which is as unlikely as a collision.
const noKey Key = math.MaxUint64

// A listMerge goes through the sources' dictionaries side by side.
type listMerge struct {
	merge *Merge
	// For each source: how far its dictionary has been read, and the entry there.
	positions  []int
	heads      []Key
	references []uint32
	// The rest is room to work in.
	docs          []uint32
	items, joined []item
}

func newListMerge(m *Merge) *listMerge {
	count := len(m.Sources)
	l := &listMerge{merge: m, positions: make([]int, count), heads: make([]Key, count), references: make([]uint32, count)}
	for i := range m.Sources {
		l.moveTo(i, 0)
	}
	return l
}

func (l *listMerge) moveTo(source, position int) {
	l.positions[source], l.heads[source] = position, noKey
	if s := l.merge.Sources[source]; position < s.Keys() {
		l.heads[source], l.references[source] = s.entryAt(position)
	}
}

func (l *listMerge) write(w *writer, key Key) {
	l.docs, l.items = l.docs[:0], l.items[:0]
	for i, head := range l.heads {
		if head != key {
			continue
		}
		if key.isSorted() {
			l.addSorted(l.merge.Sources[i].sortedAt(l.references[i]), l.merge.Numbers[i])
		} else {
			l.addPosting(l.merge.Sources[i].postingAt(l.references[i]), l.merge.Numbers[i])
		}
		l.moveTo(i, l.positions[i]+1)
	}
	w.posting(key, l.docs)
	w.sorted(key, l.items)
}

func (l *listMerge) addPosting(p Posting, numbers []uint32) {
	docs := l.docs
	for doc := range p.All {
		if number := numbers[doc]; number != Dropped {
			docs = append(docs, number)
		}
	}
	l.docs = docs
}

// addSorted merges from the back, since a later source mostly has later times.
func (l *listMerge) addSorted(list Sorted, numbers []uint32) {
	l.joined = l.joined[:0]
	items := list.items(0, list.Len())
	for i := range list.Len() {
		if s := itemAt(items, i); numbers[s.doc] != Dropped {
			l.joined = append(l.joined, item{s.at, numbers[s.doc]})
		}
	}
	old, added := len(l.items), len(l.joined)
	l.items = append(l.items, l.joined...)
	for old > 0 && added > 0 {
		if l.before(l.joined[added-1], l.items[old-1]) {
			l.items[old+added-1] = l.items[old-1]
			old--
		} else {
			l.items[old+added-1] = l.joined[added-1]
			added--
		}
	}
	copy(l.items, l.joined[:added])
}

func (l *listMerge) before(a, b item) bool {
	return a.at < b.at || a.at == b.at && l.name(a.doc) < l.name(b.doc)
}

func (l *listMerge) name(doc uint32) string {
	from := l.merge.origins[doc]
	return l.merge.Sources[from.source].Doc(from.doc).Name()
}
