package segment

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// A mention puts a doc in the list of a key.
type mention struct {
	key Key
	stop
}

// A Builder makes a segment in memory.
type Builder struct {
	writer
	mentions, sorted []mention
	// The rest is room to work in.
	starts  []uint32
	posting []uint32
	stops   []stop
}

var builders = sync.Pool{New: func() any { return new(Builder) }}

// NewBuilder returns a builder with no docs.
func NewBuilder() *Builder { return builders.Get().(*Builder) }

// Add begins a doc, and returns a view of it that lasts until Finish.
func (b *Builder) Add(name string, value []byte) Doc {
	b.beginDoc(0)
	start := len(b.pending)
	b.pending = appendDoc(b.pending, name, value)
	return view(b.pending[start:])
}

// Post puts the last doc in a posting.
func (b *Builder) Post(key Key) { b.mention(key.ofPosting(), 0) }

// Place puts the last doc in a lane.
func (b *Builder) Place(key Key, at int64) { b.mention(key.ofLane(), at) }

func (b *Builder) mention(key Key, at int64) {
	b.mentions = append(b.mentions, mention{key, stop{at, uint32(b.docs() - 1)}})
	b.countKey()
}

// Finish ends the use of b.
func (b *Builder) Finish() *Segment {
	b.endDocs()
	for rest := b.sortMentions(); len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].key == rest[0].key {
			count++
		}
		b.list(rest[0].key, rest[:count])
		rest = rest[count:]
	}
	_ = b.finish() // only writing can fail
	s := Trust(slices.Clone(b.pending))
	b.reset()
	b.mentions = b.mentions[:0]
	builders.Put(b)
	return s
}

// sortMentions orders them by key and then doc. Keys are spread evenly, so
// dealing them out by their top bits does nearly all of it.
func (b *Builder) sortMentions() []mention {
	size := bits.Len(uint(len(b.mentions)))
	shift := 64 - size
	b.starts = append(b.starts[:0], make([]uint32, 1<<size+1)...)
	for _, m := range b.mentions {
		b.starts[m.key>>shift+1]++
	}
	for i := 1; i < len(b.starts); i++ {
		b.starts[i] += b.starts[i-1]
	}
	b.sorted = slices.Grow(b.sorted[:0], len(b.mentions))[:len(b.mentions)]
	for _, m := range b.mentions {
		b.sorted[b.starts[m.key>>shift]] = m
		b.starts[m.key>>shift]++
	}
	for i := 1; i < len(b.sorted); i++ {
		if b.sorted[i].key >= b.sorted[i-1].key {
			continue
		}
		start, end := uint32(0), b.starts[b.sorted[i].key>>shift]
		if bucket := b.sorted[i].key >> shift; bucket > 0 {
			start = b.starts[bucket-1]
		}
		slices.SortFunc(b.sorted[start:end], func(a, b mention) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.doc, b.doc)) })
	}
	return b.sorted
}

func (b *Builder) list(key Key, mentions []mention) {
	if !key.isLane() {
		b.posting = b.posting[:0]
		for _, m := range mentions {
			b.posting = append(b.posting, m.doc)
		}
		b.writer.posting(key, slices.Compact(b.posting))
		return
	}
	b.stops = b.stops[:0]
	for _, m := range mentions {
		b.stops = append(b.stops, m.stop)
	}
	slices.SortFunc(b.stops, func(first, second stop) int {
		if first.at != second.at {
			return cmp.Compare(first.at, second.at)
		}
		return strings.Compare(b.name(first.doc), b.name(second.doc))
	})
	b.lane(key, slices.Compact(b.stops))
}

func (b *Builder) name(doc uint32) string {
	return view(b.pending[offsetAt(b.offsets, int(doc)):]).Name()
}
