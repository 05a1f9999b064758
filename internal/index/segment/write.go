package segment

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
)

// flushBytes is how much a writer gathers before it writes.
const flushBytes = 64 << 10

// A stop is a doc's place in a lane.
type stop struct {
	at  int64
	doc uint32
}

// A writer lays a segment out. It takes the docs, and then the lists by rising key.
type writer struct {
	// to, if not nil, takes the bytes as they come. Otherwise they all stay in pending.
	to       io.Writer
	pending  []byte
	flushed  int
	checksum uint32
	err      error

	offsets, keyCounts, dictionary []byte
}

func (w *writer) reset() {
	*w = writer{pending: w.pending[:0], offsets: w.offsets[:0], keyCounts: w.keyCounts[:0], dictionary: w.dictionary[:0]}
}

func (w *writer) position() uint32 { return uint32(w.flushed + len(w.pending)) }

func (w *writer) docs() int { return len(w.keyCounts) / keyCountBytes }

// flush writes what is pending, if that is at least so many bytes.
func (w *writer) flush(least int) {
	if w.to == nil || len(w.pending) < least {
		return
	}
	if w.err == nil {
		_, w.err = w.to.Write(w.pending)
	}
	w.checksum = crc32.Update(w.checksum, castagnoli, w.pending)
	w.flushed += len(w.pending)
	w.pending = w.pending[:0]
}

// beginDoc must be followed by appending the doc to pending.
func (w *writer) beginDoc(keyCount int) {
	w.flush(flushBytes)
	w.offsets = order.AppendUint32(w.offsets, w.position())
	w.keyCounts = order.AppendUint16(w.keyCounts, uint16(keyCount))
}

// countKey adds one to the last doc's count.
func (w *writer) countKey() {
	last := w.keyCounts[len(w.keyCounts)-keyCountBytes:]
	order.PutUint16(last, min(order.Uint16(last), math.MaxUint16-1)+1)
}

func (w *writer) endDocs() { w.offsets = order.AppendUint32(w.offsets, w.position()) }

func (w *writer) define(key Key, reference uint32) {
	w.dictionary = order.AppendUint32(order.AppendUint64(w.dictionary, uint64(key)), reference)
}

func (w *writer) beginList(key Key, header int) {
	w.flush(flushBytes)
	w.define(key, w.position())
	w.pending = binary.AppendUvarint(w.pending, uint64(header))
}

// posting takes distinct docs, in rising order.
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
		w.beginList(key, len(docs)<<1)
		last := uint32(0)
		for _, doc := range docs {
			w.pending = binary.AppendUvarint(w.pending, uint64(doc-last))
			last = doc
		}
	}
}

// lane takes stops in their order.
func (w *writer) lane(key Key, stops []stop) {
	if len(stops) == 0 {
		return
	}
	w.beginList(key, len(stops))
	for _, s := range stops {
		w.flush(flushBytes)
		w.pending = order.AppendUint32(order.AppendUint64(w.pending, uint64(s.at)), s.doc)
	}
}

func (w *writer) section(data []byte) {
	for len(data) > 0 {
		size := min(len(data), flushBytes)
		w.pending = append(w.pending, data[:size]...)
		w.flush(flushBytes)
		data = data[size:]
	}
}

func (w *writer) keyAt(i int) Key { return Key(order.Uint64(w.dictionary[i*entryBytes:])) }

func (w *writer) finish() error {
	w.section(w.offsets)
	w.section(w.keyCounts)
	w.section(w.dictionary)
	keys := len(w.dictionary) / entryBytes
	shift, next := 64-directoryBits(keys), 0
	for bucket := range Key(1<<directoryBits(keys) + 1) {
		start, tags := next, uint32(0)
		for ; next < keys && w.keyAt(next)>>shift == bucket; next++ {
			tags |= w.keyAt(next).tags()
		}
		w.flush(flushBytes)
		w.pending = order.AppendUint32(order.AppendUint32(w.pending, uint32(start)), tags)
	}
	w.pending = order.AppendUint32(order.AppendUint32(w.pending, uint32(w.docs())), uint32(keys))
	w.pending = order.AppendUint32(w.pending, crc32.Update(w.checksum, castagnoli, w.pending))
	w.flush(0)
	return w.err
}
