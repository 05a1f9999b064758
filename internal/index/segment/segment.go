// Package segment is the index's unit of storage: some docs, and the lists that find them, in one immutable
// run of bytes. It holds no pointer, so the garbage collector passes over it and a mapped file can stand in for it.
// The format is private to one build.
//
// A doc has a short row, which is a name and a value, and a body of any size. A list is found by a Key, and is
// either a posting, which is a set of docs, or a sorted posting, which has docs in the order of a time.
//
// A segment is, in order:
//
//	rows        each doc's name and value
//	lists       the postings that have no room in the dictionary, and the sorted postings
//	dictionary  each key with the offset of its list, sorted
//	bodies      each doc's body, apart from the rows so that a scan passes over none
//
//	offsets     where each doc's row and body begin, and where the last ones end
//	traits      each doc's rank, and how many lists it is in
//	directory   for each value of the keys' top bits: where those begin, and a small Bloom filter of them
//	checksums   one for each block of the first four sections
//	footer      the sizes, and a checksum of the last five sections
//
// The last five are the head. It is a few hundredths of the whole, and all that Open reads. A small machine has
// room for few pages and reads them slowly, so the head alone can sort a short list and tell most missing keys.
//
// Strings and lists are views of those bytes, and last only as long as the segment.
package segment

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

const (
	offsetsBytes  = 8  // of a row and a body
	traitsBytes   = 10 // a rank and a count of lists
	entryBytes    = 12 // a key and a reference
	bucketBytes   = 8  // an index of the dictionary, and the tags of the keys from there
	checksumBytes = 4
	footerBytes   = 20

	// inline marks a reference that is a posting's only doc, not the offset of a list.
	inline = 1 << 31
	// keyWeight is about the bytes that one more list costs a doc.
	keyWeight = 8
)

var order = binary.LittleEndian

// A Key names a posting or a sorted posting. Keys should be spread evenly, as hashes are.
// The lowest bit is the segment's own, and tells the two apart.
type Key uint64

func (k Key) ofPosting() Key { return k &^ 1 }
func (k Key) ofSorted() Key  { return k | 1 }
func (k Key) isSorted() bool { return k&1 == 1 }

// tags are two bits of 32, by which most keys that a segment lacks are told at once.
func (k Key) tags() uint32 { return 1<<(k>>1&31) | 1<<(k>>6&31) }

// A Segment is safe for concurrent use. Its docs are numbered from zero.
type Segment struct {
	data []byte
	// blocks is all that comes before the head. Only read gives out its bytes.
	blocks                                []byte
	offsets, traits, directory, checksums []byte
	dictionary, keys                      int  // where it begins, and its length
	shift                                 uint // takes a key to its bucket of the directory

	checked []atomic.Bool // for each block
	damaged atomic.Bool
	// The rest is for a segment in a file.
	file     File
	onDamage func()
	holders  atomic.Int32
}

// directoryBits gives about three keys to a bucket.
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

// Body returns so many bytes of a doc's body, from an offset in it.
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

// search returns the index in the dictionary of the first key that is not below key.
func (s *Segment) search(key Key) (index int, reference uint32, found bool) {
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

// Name orders the docs that tie in a sorted posting.
func (d Doc) Name() string {
	name, _ := d.split()
	return name
}

// Value is opaque to the segment.
func (d Doc) Value() string {
	_, value := d.split()
	return value
}

// A file may be damaged, and to read it all at a start would take a minute on a slow disk. So each
// block has a checksum, which is tested when the block is first used. A block that fails reads as
// nothing: an empty doc, body or list. Readers go on with that, and need no error of their own,
// since whoever opened the segment is told at once and must throw away what they have found.

// blockBytes is a page of memory, so a check reads no more from the disk than its reader would.
const blockBytes = 4096

func blockCount(size int) int { return (size + blockBytes - 1) / blockBytes }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// ErrDamaged means that some bytes are not those that were written.
var ErrDamaged = errors.New("a file of the index is damaged")

// A File is a segment's bytes outside the heap. Unless it is told otherwise, it expects to be read at random,
// so that a missed page costs the disk 4 KB and not 128.
type File interface {
	Bytes() []byte
	// ReadAhead says whether the bytes from an offset on are about to be read in order.
	ReadAhead(from int, ahead bool)
	// Close ends the use of the bytes.
	Close()
}

// Open reads the head of a file, which it closes if that is damaged. onDamage is called for any
// other damage, before the read that meets it returns. The caller is the segment's first holder.
func Open(file File, onDamage func()) (*Segment, error) {
	s := parse(file.Bytes())
	if s == nil || !s.verifyHead(file) {
		file.Close()
		return nil, ErrDamaged
	}
	s.file, s.onDamage = file, onDamage
	s.Hold()
	return s, nil
}

func (s *Segment) verifyHead(file File) bool {
	file.ReadAhead(len(s.blocks), true)
	defer file.ReadAhead(len(s.blocks), false)
	return checksum(s.data[len(s.blocks):len(s.data)-checksumBytes]) == s.Checksum()
}

// inMemory returns the segment of bytes that have just been made. They need no check, and no holder.
func inMemory(data []byte) *Segment {
	s := parse(data)
	for i := range s.checked {
		s.checked[i].Store(true)
	}
	return s
}

// File is nil for a segment on the heap.
func (s *Segment) File() File { return s.file }

// Checksum tells one segment from another.
func (s *Segment) Checksum() uint32 { return order.Uint32(s.data[len(s.data)-checksumBytes:]) }

// Hold keeps the segment's file open until Release. Someone must be holding it already.
func (s *Segment) Hold() { s.holders.Add(1) }

// Release closes the file once its last holder is done.
func (s *Segment) Release() {
	if s.holders.Add(-1) == 0 && s.file != nil {
		s.file.Close()
	}
}

// read returns some of the bytes before the head, or nil if they are damaged.
func (s *Segment) read(start, size int) []byte {
	for block := uint(start) / blockBytes; block*blockBytes < uint(start+size); block++ {
		if !s.checked[block].Load() && !s.check(int(block)) {
			return nil
		}
	}
	return s.blocks[start : start+size]
}

func (s *Segment) check(block int) (intact bool) {
	data := s.blocks[block*blockBytes:]
	if int(checksum(data[:min(len(data), blockBytes)])) != number(s.checksums, block) {
		s.reportDamage()
		return false
	}
	s.checked[block].Store(true)
	return true
}

func (s *Segment) reportDamage() {
	s.damaged.Store(true)
	s.onDamage()
}

// beginCopy prepares a file for a merge, which reads it in order. It forgets which blocks have passed their
// checks, or damage since then would be copied and given new checksums.
func (s *Segment) beginCopy() (end func()) {
	if s.file == nil {
		return func() {}
	}
	if !s.verifyHead(s.file) {
		s.reportDamage()
	}
	for i := range s.checked {
		s.checked[i].Store(false)
	}
	s.file.ReadAhead(0, true)
	return func() { s.file.ReadAhead(0, false) }
}
