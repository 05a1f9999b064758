package segment

import (
	"errors"
	"hash/crc32"
)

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

// A File is a segment's bytes outside the heap. Unless it is told otherwise, it expects to be read at random.
type File interface {
	Bytes() []byte
	// ReadAhead says whether the bytes from a place on are about to be read in order.
	ReadAhead(from int, ahead bool)
	// Close ends the use of the bytes.
	Close()
}

// Open reads the head of a file, which it closes if that is damaged. onDamage is called for any
// other damage, before the read that meets it returns. The caller is the segment's first holder.
func Open(file File, onDamage func()) (*Segment, error) {
	s := parse(file.Bytes())
	if s == nil || !s.soundHead(file) {
		file.Close()
		return nil, ErrDamaged
	}
	s.file, s.onDamage = file, onDamage
	s.Hold()
	return s, nil
}

func (s *Segment) soundHead(file File) bool {
	file.ReadAhead(len(s.blocks), true)
	defer file.ReadAhead(len(s.blocks), false)
	return checksum(s.data[len(s.blocks):len(s.data)-checksumBytes]) == s.Checksum()
}

// inMemory returns the segment of bytes that have just been made.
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
	if left := s.holders.Add(-1); left == 0 && s.file != nil {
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

func (s *Segment) check(block int) (sound bool) {
	data := s.blocks[block*blockBytes:]
	if int(checksum(data[:min(len(data), blockBytes)])) != number(s.checksums, block) {
		s.condemn()
		return false
	}
	s.checked[block].Store(true)
	return true
}

func (s *Segment) condemn() {
	s.damaged.Store(true)
	s.onDamage()
}

// beginCopy has a file read in order and checked afresh, or damage since
// its first use would be given new checksums. It returns what ends that.
func (s *Segment) beginCopy() (end func()) {
	if s.file == nil {
		return func() {}
	}
	if !s.soundHead(s.file) {
		s.condemn()
	}
	for i := range s.checked {
		s.checked[i].Store(false)
	}
	s.file.ReadAhead(0, true)
	return func() { s.file.ReadAhead(0, false) }
}
