package segment

import (
	"context"
	"io"
	"math"
	"slices"
)

// Dropped is the new number of a doc that a merge leaves out.
const Dropped = math.MaxUint32

// A Merge is the plan for one segment that has the kept docs of several, in their order.
type Merge struct {
	sources []*Segment
	// Numbers has, for each source, the new number of each of its docs.
	Numbers [][]uint32
	// origins has the source and the old number of each kept doc.
	origins []origin
}

type origin struct{ source, doc uint32 }

// NewMerge plans a merge.
func NewMerge(sources []*Segment, keep func(source int, doc uint32) bool) *Merge {
	m := &Merge{sources: sources}
	docs := 0
	for _, s := range sources {
		docs += s.Len()
	}
	m.origins = make([]origin, 0, docs)
	for i, s := range sources {
		numbers := make([]uint32, s.Len())
		for doc := range uint32(s.Len()) {
			numbers[doc] = Dropped
			if keep(i, doc) {
				numbers[doc] = uint32(len(m.origins))
				m.origins = append(m.origins, origin{uint32(i), doc})
			}
		}
		m.Numbers = append(m.Numbers, numbers)
	}
	return m
}

// Len counts the kept docs.
func (m *Merge) Len() int { return len(m.origins) }

// InMemory makes the segment. It fails only if ctx ends.
func (m *Merge) InMemory(ctx context.Context) (*Segment, error) {
	size := 0
	for _, s := range m.sources {
		size += len(s.data)
	}
	w := &writer{pending: make([]byte, 0, size)}
	if err := m.write(ctx, w); err != nil {
		return nil, err
	}
	if spare := cap(w.pending) - len(w.pending); spare > len(w.pending)/16 {
		w.pending = slices.Clone(w.pending)
	}
	return Trust(w.pending), nil
}

// Write writes the segment's bytes, and keeps little more than its dictionary in memory.
func (m *Merge) Write(ctx context.Context, to io.Writer) error {
	return m.write(ctx, &writer{to: to, pending: make([]byte, 0, 2*flushBytes)})
}

func (m *Merge) write(ctx context.Context, w *writer) error {
	keys := 0
	for _, s := range m.sources {
		keys += s.Keys()
	}
	w.dictionary = make([]byte, 0, keys*entryBytes)
	w.offsets = make([]byte, 0, (m.Len()+1)*offsetBytes)
	w.keyCounts = make([]byte, 0, m.Len()*keyCountBytes)
	for _, from := range m.origins {
		s := m.sources[from.source]
		w.beginDoc(s.KeyCount(from.doc))
		w.pending = append(w.pending, s.docBytes(from.doc)...)
	}
	w.endDocs()
	lists := newListMerge(m)
	for key := lists.lowest(); key != noKey && w.err == nil; key = lists.lowest() {
		if err := ctx.Err(); err != nil {
			return err
		}
		lists.write(w, key)
	}
	return w.finish()
}

// noKey follows every key. The one lane that is named so is lost, as two keys may also collide.
const noKey Key = math.MaxUint64

// A listMerge goes through the sources' dictionaries side by side.
type listMerge struct {
	*Merge
	places []int
	heads  []Key // the key at each place
	// The rest is room to work in.
	docs          []uint32
	stops, joined []stop
}

func newListMerge(m *Merge) *listMerge {
	l := &listMerge{Merge: m, places: make([]int, len(m.sources)), heads: make([]Key, len(m.sources))}
	for i := range m.sources {
		l.moveTo(i, 0)
	}
	return l
}

func (l *listMerge) moveTo(source, place int) {
	l.places[source], l.heads[source] = place, noKey
	if s := l.sources[source]; place < s.Keys() {
		l.heads[source] = s.keyAt(place)
	}
}

func (l *listMerge) lowest() Key { return slices.Min(l.heads) }

func (l *listMerge) write(w *writer, key Key) {
	l.docs, l.stops = l.docs[:0], l.stops[:0]
	for i, head := range l.heads {
		if head != key {
			continue
		}
		if key.isLane() {
			l.addLane(l.sources[i].laneAt(l.places[i]), l.Numbers[i])
		} else {
			l.addPosting(l.sources[i].postingAt(l.places[i]), l.Numbers[i])
		}
		l.moveTo(i, l.places[i]+1)
	}
	w.posting(key, l.docs)
	w.lane(key, l.stops)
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

// addLane merges from the back, since a later source mostly has later times.
func (l *listMerge) addLane(lane Lane, numbers []uint32) {
	l.joined = l.joined[:0]
	for i := range lane.Len() {
		if number := numbers[lane.Doc(i)]; number != Dropped {
			l.joined = append(l.joined, stop{lane.At(i), number})
		}
	}
	old, added := len(l.stops), len(l.joined)
	l.stops = append(l.stops, l.joined...)
	for old > 0 && added > 0 {
		if l.before(l.joined[added-1], l.stops[old-1]) {
			l.stops[old+added-1] = l.stops[old-1]
			old--
		} else {
			l.stops[old+added-1] = l.joined[added-1]
			added--
		}
	}
	copy(l.stops, l.joined[:added])
}

func (l *listMerge) before(a, b stop) bool {
	return a.at < b.at || a.at == b.at && l.name(a.doc) < l.name(b.doc)
}

func (l *listMerge) name(doc uint32) string {
	from := l.origins[doc]
	return l.sources[from.source].Doc(from.doc).Name()
}
