package segment

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// A mention puts a doc in the list of a key.
type mention struct {
	key  Key
	doc  uint32
	time uint32 // for a sorted posting: an index of Builder.times
}

// A Builder makes one segment on the heap. The zero Builder is ready.
type Builder struct {
	out      writer
	mentions []mention
	times    []int64
	// bodies are copied only once, into the finished segment.
	bodies    []string
	bodyBytes int
}

// Grow makes room for so many more bytes of rows, and calls of Post and PostSorted.
func (b *Builder) Grow(rowBytes, posts int) {
	b.out.pending, b.mentions = slices.Grow(b.out.pending, rowBytes), slices.Grow(b.mentions, posts)
}

// Len counts the docs.
func (b *Builder) Len() int { return len(b.bodies) }

// Add begins a doc.
func (b *Builder) Add(name string, value []byte, body string) Doc {
	b.out.beginDoc(0, 0)
	b.bodies, b.bodyBytes = append(b.bodies, body), b.bodyBytes+len(body)
	start := len(b.out.pending)
	b.out.pending = appendDoc(b.out.pending, name, value)
	return Doc(view(b.out.pending[start:]))
}

// Rank gives the last doc its rank.
func (b *Builder) Rank(rank int64) { order.PutUint64(b.lastTraits(), uint64(rank)) }

func (b *Builder) lastTraits() []byte { return b.out.traits[len(b.out.traits)-traitsBytes:] }

// Post puts the last doc in a posting.
func (b *Builder) Post(key Key) { b.mention(key.ofPosting()) }

// PostSorted puts the last doc in a sorted posting.
func (b *Builder) PostSorted(key Key, at int64) {
	b.mention(key.ofSorted())
	b.times = append(b.times, at)
}

func (b *Builder) mention(key Key) {
	b.mentions = append(b.mentions, mention{key, uint32(b.Len() - 1), uint32(len(b.times))})
	count := b.lastTraits()[8:]
	order.PutUint16(count, min(order.Uint16(count), math.MaxUint16-1)+1)
}

// Finish returns the segment, and ends the use of b.
func (b *Builder) Finish() *Segment {
	w := &b.out
	w.endDocs()
	var docs []uint32
	var items []item
	mentions := sortMentions(b.mentions)
	w.dictionary = make([]byte, 0, len(mentions)*entryBytes)
	for i, m := range mentions {
		if m.key.isSorted() {
			items = append(items, item{b.times[m.time], m.doc})
		} else {
			docs = append(docs, m.doc)
		}
		if i+1 == len(mentions) || mentions[i+1].key != m.key {
			slices.SortFunc(items, b.compare)
			w.posting(m.key, slices.Compact(docs))
			w.sorted(m.key, slices.Compact(items))
			docs, items = docs[:0], items[:0]
		}
	}
	size := len(w.pending) + len(w.dictionary) + b.bodyBytes
	w.pending = append(make([]byte, 0, size+headBytes(w.docs(), w.keys(), size)), w.pending...)
	_ = w.finish(func(doc int) string { return b.bodies[doc] }) // only writing to a file can fail
	return inMemory(w.pending)
}

func (b *Builder) compare(first, second item) int {
	if first.at != second.at {
		return cmp.Compare(first.at, second.at)
	}
	name := func(doc uint32) string { return Doc(view(b.out.pending[number(b.out.offsets, 2*int(doc)):])).Name() }
	return strings.Compare(name(first.doc), name(second.doc))
}

// sortMentions orders them by key, and keeps the docs of one key in order. Keys are spread evenly, so a counting
// sort by their top bits does nearly all of it. A comparison sort would make a load over a tenth slower.
func sortMentions(mentions []mention) []mention {
	size := min(bits.Len(uint(len(mentions))), 16)
	shift := 64 - size
	starts := make([]uint32, 1<<size+1)
	for _, m := range mentions {
		starts[m.key>>shift+1]++
	}
	for i := 1; i < len(starts); i++ {
		starts[i] += starts[i-1]
	}
	sorted := make([]mention, len(mentions))
	for _, m := range mentions {
		sorted[starts[m.key>>shift]] = m
		starts[m.key>>shift]++
	}
	start := uint32(0)
	for _, end := range starts {
		if end > start+1 {
			slices.SortStableFunc(sorted[start:end], func(a, b mention) int { return cmp.Compare(a.key, b.key) })
		}
		start = end
	}
	return sorted
}

// flushBytes is how much a writer gathers before it writes.
const flushBytes = 64 << 10

// An item is a doc in a sorted posting.
type item struct {
	at  int64
	doc uint32
}

// A writer lays a segment out. It takes the rows, then the lists by rising key, and last the bodies.
type writer struct {
	// to, if not nil, takes the bytes as they come. Otherwise they all stay in pending.
	to      io.Writer
	pending []byte
	flushed int
	err     error

	offsets, traits, dictionary, checksums []byte
	gaps                                   []byte // room to work in
}

func (w *writer) offset() uint32 { return uint32(w.flushed + len(w.pending)) }

func (w *writer) docs() int { return len(w.traits) / traitsBytes }

func (w *writer) keys() int { return len(w.dictionary) / entryBytes }

// flush writes the whole blocks that are pending, once they are many.
func (w *writer) flush() {
	if w.to == nil || len(w.pending) < flushBytes {
		return
	}
	whole := len(w.pending) / blockBytes * blockBytes
	w.sum(w.pending[:whole])
	if w.err == nil {
		_, w.err = w.to.Write(w.pending[:whole])
	}
	w.flushed += whole
	w.pending = append(w.pending[:0], w.pending[whole:]...)
}

func (w *writer) sum(blocks []byte) {
	for block := range slices.Chunk(blocks, blockBytes) {
		w.checksums = order.AppendUint32(w.checksums, checksum(block))
	}
}

// beginDoc must be followed by appending the doc's row to pending.
func (w *writer) beginDoc(rank int64, keyCount int) {
	w.flush()
	w.endDocs()
	w.traits = order.AppendUint16(order.AppendUint64(w.traits, uint64(rank)), uint16(keyCount))
}

// endDocs notes where the last row ends. The other half of that offset, which is the body's, is left for finish.
func (w *writer) endDocs() { w.offsets = order.AppendUint64(w.offsets, uint64(w.offset())) }

func (w *writer) define(key Key, reference uint32) {
	w.dictionary = order.AppendUint32(order.AppendUint64(w.dictionary, uint64(key)), reference)
}

func (w *writer) beginList(key Key, header int) {
	w.flush()
	w.define(key, w.offset())
	w.pending = binary.AppendUvarint(w.pending, uint64(header))
}

// posting takes distinct docs, which it may sort.
func (w *writer) posting(key Key, docs []uint32) {
	switch {
	case len(docs) == 0:
	case len(docs) == 1:
		w.define(key, inline|docs[0])
	case len(docs)*denseFrom >= w.docs():
		w.beginList(key, len(docs)<<1|dense)
		start := len(w.pending)
		w.pending = append(w.pending, make([]byte, bitmapBytes(w.docs()))...)
		bitmap := w.pending[start:]
		for _, doc := range docs {
			bitmap[doc/8] |= 1 << (doc % 8)
		}
	default:
		slices.Sort(docs)
		gaps, last := w.gaps[:0], uint32(0)
		for _, doc := range docs {
			gaps, last = binary.AppendUvarint(gaps, uint64(doc-last)), doc
		}
		w.beginList(key, len(docs)<<1)
		w.pending, w.gaps = append(binary.AppendUvarint(w.pending, uint64(len(gaps))), gaps...), gaps
	}
}

// sorted takes items that are in order.
func (w *writer) sorted(key Key, items []item) {
	if len(items) == 0 {
		return
	}
	w.beginList(key, len(items))
	for _, s := range items {
		w.flush()
		w.pending = order.AppendUint32(order.AppendUint64(w.pending, uint64(s.at)), s.doc)
	}
}

func (w *writer) section(data string) {
	for data != "" {
		size := min(len(data), flushBytes)
		w.pending = append(w.pending, data[:size]...)
		w.flush()
		data = data[size:]
	}
}

// finish writes all that follows the lists.
func (w *writer) finish(body func(doc int) string) error {
	dictionary := w.offset()
	w.section(view(w.dictionary))
	for doc := range w.docs() + 1 {
		order.PutUint32(w.offsets[doc*offsetsBytes+4:], w.offset())
		if doc < w.docs() && w.err == nil {
			w.section(body(doc))
		}
	}
	w.sum(w.pending)
	size, head := w.offset(), len(w.pending)
	w.pending = slices.Grow(w.pending, headBytes(w.docs(), w.keys(), int(size)))
	w.pending = append(append(w.pending, w.offsets...), w.traits...)
	w.directory()
	w.pending = append(w.pending, w.checksums...)
	for _, n := range [...]uint32{uint32(w.docs()), uint32(w.keys()), dictionary, size} {
		w.pending = order.AppendUint32(w.pending, n)
	}
	w.pending = order.AppendUint32(w.pending, checksum(w.pending[head:]))
	if w.to != nil && w.err == nil {
		_, w.err = w.to.Write(w.pending)
	}
	return w.err
}

func (w *writer) keyAt(i int) Key { return Key(order.Uint64(w.dictionary[i*entryBytes:])) }

func (w *writer) directory() {
	keys := w.keys()
	shift, next := 64-directoryBits(keys), 0
	for bucket := range Key(1<<directoryBits(keys) + 1) {
		start, tags := next, uint32(0)
		for ; next < keys && w.keyAt(next)>>shift == bucket; next++ {
			tags |= w.keyAt(next).tags()
		}
		w.pending = order.AppendUint32(order.AppendUint32(w.pending, uint32(start)), tags)
	}
}
