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
	doc uint32
	at  uint32 // for a lane: the place of its time
}

// A Builder makes segments in memory, one after another. The zero Builder is ready.
type Builder struct {
	writer
	mentions []mention
	times    []int64
	// bodies are copied only once, into the finished segment.
	bodies    []string
	bodyBytes int
}

// A workbench is the room that finishing a segment needs.
type workbench struct {
	*Builder
	sorted         []mention
	starts, posted []uint32
	stops          []stop
}

var workbenches = sync.Pool{New: func() any { return new(workbench) }}

// Size is about the bytes that b holds, apart from the bodies.
func (b *Builder) Size() int { return len(b.pending) + 16*len(b.mentions) }

// Add begins a doc, and returns a view of it that lasts until Finish.
func (b *Builder) Add(name string, value []byte, body string) Doc {
	b.beginDoc(0, 0)
	b.bodies, b.bodyBytes = append(b.bodies, body), b.bodyBytes+len(body)
	start := len(b.pending)
	b.pending = appendDoc(roomy(b.pending, len(name)+len(value)), name, value)
	return Doc(view(b.pending[start:]))
}

// Rank gives the last doc its rank.
func (b *Builder) Rank(rank int64) {
	order.PutUint64(b.traits[len(b.traits)-traitsBytes:], uint64(rank))
}

// Post puts the last doc in a posting.
func (b *Builder) Post(key Key) { b.mention(key.ofPosting()) }

// Place puts the last doc in a lane.
func (b *Builder) Place(key Key, at int64) {
	b.mention(key.ofLane())
	b.times = append(b.times, at)
}

func (b *Builder) mention(key Key) {
	b.mentions = append(roomy(b.mentions, 1), mention{key, uint32(b.docs() - 1), uint32(len(b.times))})
	b.countKey()
}

// roomy doubles a full slice, where append would add a quarter and so copy five times as much.
func roomy[T any](items []T, more int) []T {
	if len(items)+more <= cap(items) {
		return items
	}
	return slices.Grow(items, len(items)+more)
}

// Finish returns the segment, and leaves b empty.
func (b *Builder) Finish() *Segment {
	b.endDocs()
	w := workbenches.Get().(*workbench)
	w.Builder = b
	for rest := w.sortMentions(); len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].key == rest[0].key {
			count++
		}
		w.list(rest[0].key, rest[:count])
		rest = rest[count:]
	}
	w.Builder = nil
	workbenches.Put(w)
	room, size := b.pending, len(b.pending)+len(b.dictionary)+b.bodyBytes
	b.pending = append(make([]byte, 0, size+headBytes(b.docs(), b.keys(), size)), room...)
	_ = b.finish(func(doc int) string { return b.bodies[doc] }) // only writing can fail
	s := inMemory(b.pending)
	b.pending = room
	b.reset()
	b.mentions, b.times, b.bodies, b.bodyBytes = b.mentions[:0], b.times[:0], slices.Delete(b.bodies, 0, len(b.bodies)), 0
	return s
}

// sortMentions orders them by key and then doc. Keys are spread evenly, so
// dealing them out by their top bits does nearly all of it.
func (w *workbench) sortMentions() []mention {
	size := min(bits.Len(uint(len(w.mentions))), 16)
	shift := 64 - size
	w.starts = append(w.starts[:0], make([]uint32, 1<<size+1)...)
	starts := w.starts
	for _, m := range w.mentions {
		starts[m.key>>shift+1]++
	}
	for i := 1; i < len(starts); i++ {
		starts[i] += starts[i-1]
	}
	sorted := slices.Grow(w.sorted[:0], len(w.mentions))[:len(w.mentions)]
	for _, m := range w.mentions {
		sorted[starts[m.key>>shift]] = m
		starts[m.key>>shift]++
	}
	start := uint32(0)
	for _, end := range starts {
		if end > start+1 {
			sortBucket(sorted[start:end])
		}
		start = end
	}
	w.sorted = sorted
	return sorted
}

// sortBucket takes mentions in the order of their docs. They seldom have more than
// two keys, so it moves each back to its place unless that comes to many steps.
func sortBucket(bucket []mention) {
	steps := 0
	for i := 1; i < len(bucket); i++ {
		for j := i; j > 0 && bucket[j].key < bucket[j-1].key; j-- {
			bucket[j], bucket[j-1] = bucket[j-1], bucket[j]
			steps++
		}
		if steps > 8*len(bucket) {
			slices.SortFunc(bucket, func(a, b mention) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.doc, b.doc)) })
			return
		}
	}
}

func (w *workbench) list(key Key, mentions []mention) {
	if !key.isLane() {
		w.posted = w.posted[:0]
		for _, m := range mentions {
			w.posted = append(w.posted, m.doc)
		}
		w.posting(key, slices.Compact(w.posted))
		return
	}
	w.stops = w.stops[:0]
	for _, m := range mentions {
		w.stops = append(w.stops, stop{w.times[m.at], m.doc})
	}
	slices.SortFunc(w.stops, func(first, second stop) int {
		if first.at != second.at {
			return cmp.Compare(first.at, second.at)
		}
		return strings.Compare(w.name(first.doc), w.name(second.doc))
	})
	w.lane(key, slices.Compact(w.stops))
}

func (b *Builder) name(doc uint32) string {
	return Doc(view(b.pending[number(b.offsets, 2*int(doc)):])).Name()
}
