// Package segment is the index's unit of storage: some docs, and the lists that
// find them, in one immutable run of bytes. It holds no pointer, so the garbage
// collector passes over it and a file can stand in for it.
//
// A segment is, in order:
//
//	docs        each a name and a value
//	lists       the postings and lanes that have no room in the dictionary
//	offsets     where each doc begins, and where the last ends
//	key counts  how many lists each doc is in
//	dictionary  each key with the place of its list, sorted
//	directory   for each value of the keys' top bits: where those begin, and their tags
//	footer      the number of docs and of keys, and a checksum
//
// Strings and lists are views of those bytes, and last only as long as the segment.
package segment

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"
	"unsafe"
)

const (
	offsetBytes   = 4
	keyCountBytes = 2
	entryBytes    = 12 // a key and a reference
	bucketBytes   = 8  // a place in the dictionary and some tags
	footerBytes   = 12
	checksumBytes = 4

	// inline marks a reference that is a posting's only doc, not a place among the lists.
	inline = 1 << 31
	// keyWeight is about the bytes that one more list costs a doc.
	keyWeight = 8
)

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDamaged = errors.New("the segment is damaged")
)

// A Key names a posting or a lane. Keys should be spread evenly, as hashes are.
// The lowest bit is the segment's own, and tells the two apart.
type Key uint64

func (k Key) ofPosting() Key { return k &^ 1 }
func (k Key) ofLane() Key    { return k | 1 }
func (k Key) isLane() bool   { return k&1 == 1 }

// tags are two bits of 32, by which most keys that a segment lacks are told at once.
func (k Key) tags() uint32 { return 1<<(k>>1&31) | 1<<(k>>6&31) }

// A Segment is safe for concurrent use. Its docs are numbered from zero.
type Segment struct {
	data                                            []byte
	body, offsets, keyCounts, dictionary, directory []byte
	shift                                           uint // takes a key to its place in the directory
}

// directoryBits gives about three keys to a place.
func directoryBits(keys int) uint { return uint(bits.Len(uint(keys/4) | 1)) }

// Open reads bytes that may have been damaged. Once it succeeds, no method can fail.
func Open(data []byte) (*Segment, error) {
	end := len(data) - checksumBytes
	if len(data) < footerBytes || crc32.Checksum(data[:end], castagnoli) != order.Uint32(data[end:]) {
		return nil, errDamaged
	}
	s := Trust(data)
	if s == nil || !s.sound() {
		return nil, errDamaged
	}
	return s, nil
}

// Trust is Open for what this process has just written. It reads only the footer.
func Trust(data []byte) *Segment {
	rest, footer := data[:len(data)-footerBytes], data[len(data)-footerBytes:]
	docs, keys := int(order.Uint32(footer)), int(order.Uint32(footer[4:]))
	s := &Segment{data: data, shift: 64 - directoryBits(keys)}
	sections := []*[]byte{&s.directory, &s.dictionary, &s.keyCounts, &s.offsets}
	for i, size := range []int{(1<<directoryBits(keys) + 1) * bucketBytes, keys * entryBytes, docs * keyCountBytes, (docs + 1) * offsetBytes} {
		if size > len(rest) {
			return nil
		}
		rest, *sections[i] = rest[:len(rest)-size], rest[len(rest)-size:]
	}
	s.body = rest
	return s
}

// Bytes returns what Open takes.
func (s *Segment) Bytes() []byte { return s.data }

// Checksum tells one segment from another.
func (s *Segment) Checksum() uint32 { return order.Uint32(s.data[len(s.data)-checksumBytes:]) }

// Len counts the docs.
func (s *Segment) Len() int { return len(s.keyCounts) / keyCountBytes }

func offsetAt(offsets []byte, i int) int { return int(order.Uint32(offsets[i*offsetBytes:])) }

func (s *Segment) docBytes(doc uint32) []byte {
	return s.body[offsetAt(s.offsets, int(doc)):offsetAt(s.offsets, int(doc)+1)]
}

// Doc returns a doc by its number.
func (s *Segment) Doc(doc uint32) Doc { return view(s.docBytes(doc)) }

// KeyCount returns how many lists a doc is in, up to 65,535.
func (s *Segment) KeyCount(doc uint32) int { return int(order.Uint16(s.keyCounts[doc*keyCountBytes:])) }

// Weight is about the bytes that a doc takes.
func (s *Segment) Weight(doc uint32) int { return len(s.docBytes(doc)) + keyWeight*s.KeyCount(doc) }

// Keys counts the lists.
func (s *Segment) Keys() int { return len(s.dictionary) / entryBytes }

func (s *Segment) keyAt(i int) Key { return Key(order.Uint64(s.dictionary[i*entryBytes:])) }

func (s *Segment) referenceAt(i int) uint32 { return order.Uint32(s.dictionary[i*entryBytes+8:]) }

// MayHave reports false for most keys that name no list. It reads one word.
func (s *Segment) MayHave(key Key) bool {
	return ^order.Uint32(s.directory[key>>(s.shift&63)*bucketBytes+offsetBytes:])&key.tags() == 0
}

// search returns the place in the dictionary of the first key that is not below key.
func (s *Segment) search(key Key) (place int, found bool) {
	bucket := int(key >> s.shift)
	low, high := offsetAt(s.directory, 2*bucket), offsetAt(s.directory, 2*bucket+2)
	for low < high {
		switch middle := (low + high) / 2; {
		case s.keyAt(middle) == key:
			return middle, true
		case s.keyAt(middle) < key:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, false
}

// A Doc is the length of a name, the name and a value.
type Doc string

func view(data []byte) Doc { return Doc(unsafe.String(unsafe.SliceData(data), len(data))) }

func appendDoc(data []byte, name string, value []byte) []byte {
	data = binary.AppendUvarint(data, uint64(len(name)))
	return append(append(data, name...), value...)
}

// Named returns a doc that belongs to no segment, and has no value.
func Named(name string) Doc { return Doc(appendDoc(nil, name, nil)) }

func (d Doc) split() (name, value string) {
	size, width := uint64(d[0]), 1
	if size >= 0x80 {
		size, width = binary.Uvarint([]byte(d[:min(len(d), binary.MaxVarintLen32)]))
	}
	return string(d[width:][:size]), string(d[width:][size:])
}

// Name orders the docs that tie in a lane.
func (d Doc) Name() string {
	name, _ := d.split()
	return name
}

// Value is opaque to the segment.
func (d Doc) Value() string {
	_, value := d.split()
	return value
}
