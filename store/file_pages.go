package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"os"
	"slices"

	"github.com/bits-and-blooms/bitset"
)

// Version 2 of bbolt's layout, which is the only one that bbolt opens.
const (
	pageHeaderSize = 16 // number 8, kind 2, count 2, overflow 4
	metaSize       = 64 // root at 16, freelist at 32, pages at 40, transaction at 48, checksum at 56

	branchKind, leafKind, freelistKind = 0x01, 0x02, 0x10

	noFreelist = math.MaxUint64
	longCount  = math.MaxUint16 // the true count comes first in the freelist
)

var native = binary.NativeEndian

// A pageWalk proves that bbolt can follow every pointer and length in a file.
// bbolt's Tx.Check cannot serve: it trusts them, in a goroutine of its own, so
// a bad one ends the process. This reads without a mapping, and keeps a bit a page.
type pageWalk struct {
	file            *os.File
	pageSize, pages uint64
	used            bitset.BitSet
	buffers         []byte // a page for each level of the tree
}

// A page is one with its overflow, or a small bucket that lies inside a value.
type page struct {
	id    uint64
	start []byte
	whole *io.SectionReader
}

func (p page) kind() uint16  { return native.Uint16(p.start[8:]) }
func (p page) count() uint64 { return uint64(native.Uint16(p.start[10:])) }
func (p page) size() uint64  { return uint64(p.whole.Size()) }

func (p page) malformed() error { return fmt.Errorf("page %d is malformed", p.id) }

// read spares the long values in an overflow, which nothing could check.
func (p page) read(from, length uint64) ([]byte, error) {
	if from+length <= uint64(len(p.start)) {
		return p.start[from : from+length], nil
	}
	if from+length > p.size() {
		return nil, p.malformed()
	}
	part := make([]byte, length)
	_, err := p.whole.ReadAt(part, int64(from))
	return part, err
}

func checkPages(file *os.File, size int64, pageSize int) error {
	w := pageWalk{file: file, pageSize: uint64(pageSize), buffers: make([]byte, maxDepth*pageSize)}
	meta, err := w.newestMeta()
	if err != nil {
		return err
	}
	root, freelist := native.Uint64(meta[16:]), native.Uint64(meta[32:])
	w.pages = native.Uint64(meta[40:])
	if w.pages > uint64(size)/w.pageSize {
		return cutShort(size, int64(w.pages*w.pageSize))
	}
	w.used.Set(0).Set(1)
	err = w.tree(root, 0, keyRange{})
	if err != nil || freelist == noFreelist {
		return err
	}
	if err := w.freelist(freelist); err != nil {
		return err
	}
	if uint64(w.used.Count()) != w.pages {
		return errors.New("some of its pages are neither in use nor free")
	}
	return nil
}

// newestMeta wants both whole. bbolt would take the other one, and lose the last commit without a word.
func (w *pageWalk) newestMeta() ([]byte, error) {
	var newest []byte
	for id := range uint64(2) {
		meta := make([]byte, metaSize)
		if _, err := w.file.ReadAt(meta, int64(id*w.pageSize+pageHeaderSize)); err != nil {
			return nil, err
		}
		sum := fnv.New64a()
		sum.Write(meta[:56])
		if sum.Sum64() != native.Uint64(meta[56:]) {
			return nil, fmt.Errorf("header page %d fails its checksum", id)
		}
		if newest == nil || native.Uint64(meta[48:]) > native.Uint64(newest[48:]) {
			newest = meta
		}
	}
	return newest, nil
}

// use gives each page one owner, which also ends a cycle.
func (w *pageWalk) use(id uint64) error {
	if id >= w.pages {
		return fmt.Errorf("it refers to page %d, but has only %d", id, w.pages)
	}
	if w.used.Test(uint(id)) {
		return fmt.Errorf("page %d is used twice", id)
	}
	w.used.Set(uint(id))
	return nil
}

func (w *pageWalk) load(id, depth uint64, kinds ...uint16) (page, error) {
	if err := w.use(id); err != nil {
		return page{}, err
	}
	p := page{id: id, start: w.buffers[depth*w.pageSize:][:w.pageSize]}
	if _, err := w.file.ReadAt(p.start, int64(id*w.pageSize)); err != nil {
		return page{}, err
	}
	if native.Uint64(p.start) != id || !slices.Contains(kinds, p.kind()) {
		return page{}, p.malformed()
	}
	overflow := uint64(native.Uint32(p.start[12:]))
	for n := range overflow {
		if err := w.use(id + 1 + n); err != nil {
			return page{}, err
		}
	}
	p.whole = io.NewSectionReader(w.file, int64(id*w.pageSize), int64((1+overflow)*w.pageSize))
	return p, nil
}

func (w *pageWalk) freelist(id uint64) error {
	p, err := w.load(id, 0, freelistKind)
	if err != nil {
		return err
	}
	from, count := uint64(pageHeaderSize), p.count()
	if count == longCount {
		from, count = from+8, native.Uint64(p.start[from:])
	}
	if count > w.pages {
		return p.malformed()
	}
	ids, err := p.read(from, count*8)
	if err != nil {
		return err
	}
	for free := range slices.Chunk(ids, 8) {
		if err := w.use(native.Uint64(free)); err != nil {
			return err
		}
	}
	return nil
}
