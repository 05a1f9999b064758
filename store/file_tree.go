package store

import (
	"bytes"
	"fmt"
	"io"

	bolt "go.etcd.io/bbolt"
)

const (
	elementSize      = 16
	bucketHeaderSize = 16 // root page 8, sequence 8
	bucketFlag       = 0x01

	maxDepth = 64 // a branch has at least two children, so no file is this deep
)

// A keyRange is what a branch promises of a child: its first key, and one above its last.
type keyRange struct{ first, limit []byte }

// An element is one entry of a branch or a leaf.
type element struct {
	keyAt, keySize, valueSize uint64
	child                     uint64 // in a branch
	flags                     uint32 // in a leaf
}

func (e element) valueAt() uint64 { return e.keyAt + e.keySize }

// entry returns an element and its key.
func (p page) entry(n uint64) (element, []byte, error) {
	at := pageHeaderSize + n*elementSize
	raw, err := p.read(at, elementSize)
	if err != nil {
		return element{}, nil, err
	}
	field := func(n int) uint64 { return uint64(native.Uint32(raw[4*n:])) }
	e := element{flags: native.Uint32(raw), keyAt: at + field(1), keySize: field(2), valueSize: field(3)}
	if p.kind() == branchKind {
		e = element{keyAt: at + field(0), keySize: field(1), child: native.Uint64(raw[8:])}
	}
	if e.keySize == 0 || e.keySize > bolt.MaxKeySize || e.flags > bucketFlag || e.valueAt()+e.valueSize > p.size() {
		return element{}, nil, p.malformed()
	}
	key, err := p.read(e.keyAt, e.keySize)
	return e, key, err
}

func (w *pageWalk) tree(id, depth uint64, keys keyRange) error {
	if depth >= maxDepth {
		return fmt.Errorf("page %d lies too deep", id)
	}
	p, err := w.load(id, depth, branchKind, leafKind)
	if err != nil {
		return err
	}
	if p.count() == 0 && (depth > 0 || p.kind() == branchKind) {
		return p.malformed()
	}
	return w.node(p, depth, keys)
}

// node goes through the keys in order, which is the order that the system reads ahead in.
func (w *pageWalk) node(p page, depth uint64, keys keyRange) error {
	end := pageHeaderSize + p.count()*elementSize
	for n := range p.count() {
		e, key, err := p.entry(n)
		if err != nil {
			return err
		}
		if e.keyAt != end { // bbolt leaves no gaps, so a wrong count or length shows
			return p.malformed()
		}
		end = e.valueAt() + e.valueSize
		limit := keys.limit
		if n+1 < p.count() {
			_, limit, err = p.entry(n + 1)
			if err != nil {
				return err
			}
		}
		tooHigh := limit != nil && bytes.Compare(key, limit) >= 0
		wrongStart := n == 0 && keys.first != nil && !bytes.Equal(key, keys.first)
		if tooHigh || wrongStart {
			return fmt.Errorf("the keys of page %d are out of order", p.id)
		}
		switch {
		case p.kind() == branchKind:
			err = w.tree(e.child, depth+1, keyRange{key, limit})
		case e.flags == bucketFlag:
			err = w.bucket(p, e, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *pageWalk) bucket(p page, e element, depth uint64) error {
	if e.valueSize < bucketHeaderSize || e.valueSize > w.pageSize {
		return p.malformed()
	}
	value, err := p.read(e.valueAt(), e.valueSize)
	if err != nil {
		return err
	}
	root, rest := native.Uint64(value), value[bucketHeaderSize:]
	if root != 0 {
		return w.tree(root, depth, keyRange{})
	}
	inline := page{id: p.id, start: rest, whole: io.NewSectionReader(bytes.NewReader(rest), 0, int64(len(rest)))}
	if len(rest) < pageHeaderSize || inline.kind() != leafKind || inline.count() == 0 && len(rest) > pageHeaderSize {
		return p.malformed()
	}
	return w.node(inline, depth, keyRange{})
}
