package segment

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
)

// flushBytes is how much a writer gathers before it writes.
const flushBytes = 64 << 10

// A stop is a doc's place in a lane.
type stop struct {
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

func (w *writer) reset() {
	*w = writer{
		pending: w.pending[:0], offsets: w.offsets[:0], traits: w.traits[:0],
		dictionary: w.dictionary[:0], checksums: w.checksums[:0], gaps: w.gaps,
	}
}

func (w *writer) position() uint32 { return uint32(w.flushed + len(w.pending)) }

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

// countKey adds one to the last doc's count.
func (w *writer) countKey() {
	last := w.traits[len(w.traits)-2:]
	order.PutUint16(last, min(order.Uint16(last), math.MaxUint16-1)+1)
}

// endDocs leaves the offset of the body for finish.
func (w *writer) endDocs() { w.offsets = order.AppendUint64(w.offsets, uint64(w.position())) }

func (w *writer) define(key Key, reference uint32) {
	w.dictionary = order.AppendUint32(order.AppendUint64(w.dictionary, uint64(key)), reference)
}

func (w *writer) beginList(key Key, header int) {
	w.flush()
	w.define(key, w.position())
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

// lane takes stops in their order.
func (w *writer) lane(key Key, stops []stop) {
	if len(stops) == 0 {
		return
	}
	w.beginList(key, len(stops))
	for _, s := range stops {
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
	dictionary := w.position()
	w.section(view(w.dictionary))
	for doc := range w.docs() + 1 {
		order.PutUint32(w.offsets[doc*offsetsBytes+4:], w.position())
		if doc < w.docs() && w.err == nil {
			w.section(body(doc))
		}
	}
	w.sum(w.pending)
	size, head := w.position(), len(w.pending)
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
