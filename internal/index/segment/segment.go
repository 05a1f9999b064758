// Package segment is the index's unit of storage: some docs, and the lists that
// find them, in one immutable run of bytes. It holds no pointer, so the garbage
// collector passes over it and a file can stand in for it.
//
// A segment is, in order:
//
//	rows        each doc's name and value
//	lists       the postings and lanes that have no room in the dictionary
//	dictionary  each key with the place of its list, sorted
//	bodies      each doc's body, apart from the rows so that a scan passes over none
//
//	offsets     where each doc's row and body begin, and where the last ones end
//	traits      each doc's rank, and how many lists it is in
//	directory   for each value of the keys' top bits: where those begin, and their tags
//	checksums   one for each block of the first four sections
//	footer      the sizes, and a checksum of the last five sections
//
// The last five are the head. It is a few hundredths of the whole, and all that Open reads.
//
// Strings and lists are views of those bytes, and last only as long as the segment.
package segment

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

const (
	offsetsBytes  = 8  // of a row and a body
	traitsBytes   = 10 // a rank and a count of lists
	entryBytes    = 12 // a key and a reference
	bucketBytes   = 8  // a place in the dictionary and some tags
	checksumBytes = 4
	footerBytes   = 20

	// inline marks a reference that is a posting's only doc, not a place among the lists.
	inline = 1 << 31
	// keyWeight is about the bytes that one more list costs a doc.
	keyWeight = 8
)

var order = binary.LittleEndian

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
	data []byte
	// blocks is all that comes before the head. Only read gives out its bytes.
	blocks                                []byte
	offsets, traits, directory, checksums []byte
	dictionary, keys                      int  // where it begins, and its length
	shift                                 uint // takes a key to its place in the directory

	checked []atomic.Bool // for each block
	damaged atomic.Bool
	// The rest is for a segment in a file.
	file     File
	onDamage func()
	holders  atomic.Int32
}

// directoryBits gives about three keys to a place.
func directoryBits(keys int) uint { return uint(bits.Len(uint(keys/4) | 1)) }

func directoryBytes(keys int) int { return (1<<directoryBits(keys) + 1) * bucketBytes }

// headBytes is the size of the head of a segment with so many docs, keys and bytes before that.
func headBytes(docs, keys, size int) int {
	return (docs+1)*offsetsBytes + docs*traitsBytes + directoryBytes(keys) + blockCount(size)*checksumBytes + footerBytes
}

// parse finds the sections by the footer. It returns nil if they do not add up.
func parse(data []byte) *Segment {
	if len(data) < footerBytes {
		return nil
	}
	footer := data[len(data)-footerBytes:]
	docs, keys, dictionary, size := number(footer, 0), number(footer, 1), number(footer, 2), number(footer, 3)
	if size+headBytes(docs, keys, size) != len(data) {
		return nil
	}
	rest := data
	take := func(size int) (section []byte) {
		section, rest = rest[:size], rest[size:]
		return section
	}
	return &Segment{
		data: data, blocks: take(size), offsets: take((docs + 1) * offsetsBytes), traits: take(docs * traitsBytes),
		directory: take(directoryBytes(keys)), checksums: take(blockCount(size) * checksumBytes),
		dictionary: dictionary, keys: keys, shift: 64 - directoryBits(keys), checked: make([]atomic.Bool, blockCount(size)),
	}
}

// number reads a section as an array of 32 bits each.
func number(section []byte, i int) int { return int(order.Uint32(section[4*i:])) }

// Bytes returns what a file must hold.
func (s *Segment) Bytes() []byte { return s.data }

// Len counts the docs.
func (s *Segment) Len() int { return len(s.traits) / traitsBytes }

// The two runs of bytes that a doc has.
const ofRow, ofBody = 0, 1

func (s *Segment) span(doc uint32, of int) (start, size int) {
	start = number(s.offsets, 2*int(doc)+of)
	return start, number(s.offsets, 2*int(doc)+2+of) - start
}

// Doc returns a doc's row.
func (s *Segment) Doc(doc uint32) Doc { return Doc(view(s.read(s.span(doc, ofRow)))) }

// BodySize reads only the head.
func (s *Segment) BodySize(doc uint32) int {
	_, size := s.span(doc, ofBody)
	return size
}

// Body returns so many bytes of a doc's body, from a place in it.
func (s *Segment) Body(doc uint32, from, size int) string {
	start, _ := s.span(doc, ofBody)
	return view(s.read(start+from, size))
}

// KeyCount returns how many lists a doc is in, up to 65,535.
func (s *Segment) KeyCount(doc uint32) int { return int(order.Uint16(s.traits[doc*traitsBytes+8:])) }

// Rank returns the number that a doc is most often sorted by. It reads only the head.
func (s *Segment) Rank(doc uint32) int64 { return int64(order.Uint64(s.traits[doc*traitsBytes:])) }

// Weight is about the bytes that a doc takes.
func (s *Segment) Weight(doc uint32) int {
	_, row := s.span(doc, ofRow)
	return row + s.BodySize(doc) + keyWeight*s.KeyCount(doc)
}

// Keys counts the lists.
func (s *Segment) Keys() int { return s.keys }

// entryAt returns a key and the reference to its list.
func (s *Segment) entryAt(i int) (Key, uint32) {
	entry := s.read(s.dictionary+i*entryBytes, entryBytes)
	if entry == nil {
		return noKey, inline
	}
	return Key(order.Uint64(entry)), order.Uint32(entry[8:])
}

// MayHave reports false for most keys that name no list. It reads one word of the head.
func (s *Segment) MayHave(key Key) bool {
	return ^order.Uint32(s.directory[key>>(s.shift&63)*bucketBytes+4:])&key.tags() == 0
}

// search returns the place in the dictionary of the first key that is not below key.
func (s *Segment) search(key Key) (place int, reference uint32, found bool) {
	bucket := int(key >> s.shift)
	low, high := number(s.directory, 2*bucket), number(s.directory, 2*bucket+2)
	for low < high {
		middle := (low + high) / 2
		switch there, reference := s.entryAt(middle); {
		case there == key:
			return middle, reference, true
		case there < key:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, 0, false
}

// A Doc is the length of a name, the name and a value. One from a damaged block is empty.
type Doc string

func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func appendDoc(data []byte, name string, value []byte) []byte {
	data = binary.AppendUvarint(data, uint64(len(name)))
	return append(append(data, name...), value...)
}

// Named returns a doc that belongs to no segment, and has no value.
func Named(name string) Doc { return Doc(appendDoc(nil, name, nil)) }

func (d Doc) split() (name, value string) {
	if d == "" {
		return "", ""
	}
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
