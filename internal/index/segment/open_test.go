package segment_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"endorsed/internal/index/segment"
	"endorsed/internal/testing/testkit"
)

const blockBytes = 4096

// A file notes what is asked of it.
type file struct {
	data   []byte
	closes int
	// head is the highest offset from which it was told to read ahead.
	head int
}

func (f *file) Bytes() []byte { return f.data }

func (f *file) ReadAhead(from int, _ bool) { f.head = max(f.head, from) }

func (f *file) Close() { f.closes++ }

func openSound(t testing.TB, f *file) *segment.Segment {
	t.Helper()
	s, err := segment.Open(f, func() { t.Error("a sound file was called damaged") })
	testkit.Must(t, err)
	return s
}

// sample has several blocks each of rows, lists and bodies.
func sample() *segment.Segment {
	s, _ := build(rand.New(rand.NewPCG(4, 0)), 200, true)
	return s
}

// readsOf returns every kind of read of a segment like s, each on its own.
func readsOf(s *segment.Segment) (reads []func(*segment.Segment) any) {
	add := func(read func(*segment.Segment) any) { reads = append(reads, read) }
	for doc := range uint32(s.Len()) {
		add(func(s *segment.Segment) any { return [2]string{s.Doc(doc).Name(), s.Doc(doc).Value()} })
		add(func(s *segment.Segment) any { return s.Body(doc, 0, s.BodySize(doc)) })
		add(func(s *segment.Segment) any { return s.Body(doc, s.BodySize(doc)/2, s.BodySize(doc)/3) })
		add(func(s *segment.Segment) any { return [2]int64{int64(s.Weight(doc)), s.Rank(doc)} })
	}
	few := slices.Repeat([]uint64{0x0100010001000100}, (s.Len()+63)/64)
	posted := func(p segment.Posting) string {
		words := make([]uint64, len(few))
		p.AddTo(words)
		return fmt.Sprint(p.Len(), p.CountIn(few), words, slices.Collect(p.All))
	}
	for _, key := range keys {
		add(func(s *segment.Segment) any { return fmt.Sprint(s.MayHave(key), posted(s.Posting(key))) })
		add(func(s *segment.Segment) any {
			list := s.Sorted(key)
			return [2]int{list.Find(0, +1, few), list.Find(list.Len()-1, -1, few)}
		})
		add(func(s *segment.Segment) any {
			var items []any
			for i, list := 0, s.Sorted(key); i < list.Len(); i++ {
				at, doc := list.At(i)
				items = append(items, at, doc, s.Weight(doc))
			}
			return fmt.Sprint(items)
		})
	}
	add(func(s *segment.Segment) any {
		all := ""
		for p := range s.Postings(0, math.MaxUint64) {
			all += posted(p)
		}
		return all
	})
	return reads
}

// The ways in which a file is spoiled.
const (
	overwrite = iota
	cutEnd
	cutStart
	swapBlocks
	zeroBlock
	mishaps
)

func spoil(whole []byte, mishap uint8, first, second uint32, patch []byte) []byte {
	data, at := slices.Clone(whole), int(first)%len(whole)
	block := func(n uint32) []byte { return data[int(n)%(len(data)/blockBytes)*blockBytes:][:blockBytes] }
	switch mishap % mishaps {
	case overwrite:
		copy(data[at:], patch)
	case cutEnd:
		data = append(data[:at], patch...)
	case cutStart:
		data = data[at:]
	case swapBlocks:
		saved := slices.Clone(block(first))
		copy(block(first), block(second))
		copy(block(second), saved)
	case zeroBlock:
		clear(block(first))
	}
	return data
}

// A trial holds the readers of a spoiled file to the answers of the sound one.
type trial struct {
	whole, merged []byte
	other         *segment.Segment
	reads         []func(*segment.Segment) any
	answers       []any
}

func newTrial(t testing.TB) *trial {
	s := sample()
	other, _ := build(rand.New(rand.NewPCG(5, 0)), 20, true)
	c := &trial{whole: s.Bytes(), other: other, reads: readsOf(s)}
	for _, read := range c.reads {
		c.answers = append(c.answers, read(s))
	}
	var err error
	c.merged, err = c.merge(t, s)
	testkit.Must(t, err)
	return c
}

func (c *trial) merge(t testing.TB, s *segment.Segment) ([]byte, error) {
	var written bytes.Buffer
	merge := &segment.Merge{Sources: []*segment.Segment{c.other, s}, Keep: func(_ int, doc uint32) bool { return doc%8 != 0 }, Compare: byName}
	err := merge.Write(t.Context(), &written)
	return written.Bytes(), err
}

// open returns nil for a file that is refused.
func open(t *testing.T, data []byte) (s *segment.Segment, told *bool) {
	f, told := &file{data: data}, new(bool)
	s, err := segment.Open(f, func() { *told = true })
	if err != nil && (!errors.Is(err, segment.ErrDamaged) || f.closes != 1) {
		t.Fatalf("Open gave %v, and closed the file %d times", err, f.closes)
	}
	return s, told
}

// read reports whether any damage was met.
func (c *trial) read(t *testing.T, data []byte) (met bool) {
	s, told := open(t, data)
	if s == nil {
		return true
	}
	goesOn, _ := open(t, data)
	for i, read := range c.reads {
		read(goesOn) // which must survive what it has met
		if got := read(s); got != c.answers[i] && !*told {
			t.Fatalf("read %d gave %.200q in silence, want %.200q", i, fmt.Sprint(got), fmt.Sprint(c.answers[i]))
		}
		if *told { // or the first damage would excuse all later reads
			met = true
			s, told = open(t, data)
		}
	}
	c.checkMerge(t, s, told)
	return met
}

func (c *trial) checkMerge(t *testing.T, s *segment.Segment, told *bool) {
	merged, err := c.merge(t, s)
	if err == nil && !bytes.Equal(merged, c.merged) {
		t.Fatal("a merge gave damage new checksums")
	}
	if err != nil && (!errors.Is(err, segment.ErrDamaged) || !*told) {
		t.Fatalf("a merge gave %v; the holder was told: %v", err, *told)
	}
}

// mergeLate spoils a file once all of it has been used.
func (c *trial) mergeLate(t *testing.T, spoiled []byte) {
	data := slices.Clone(c.whole)
	s, told := open(t, data)
	_, err := (&segment.Merge{Sources: []*segment.Segment{s}, Keep: keepAll}).InMemory(t.Context())
	testkit.Must(t, err)
	clear(data[copy(data, spoiled):])
	c.checkMerge(t, s, told)
}

func FuzzASpoiledFile(f *testing.F) {
	c := newTrial(f)
	for block := range uint32(len(c.whole)/blockBytes + 1) {
		f.Add(uint8(overwrite), block*blockBytes+block*37, uint32(0), []byte("\xff\xff\xff\xff\xff\xff"))
		f.Add(uint8(1+block%(mishaps-1)), block*(blockBytes+1), block+1, []byte(nil))
	}
	f.Fuzz(func(t *testing.T, mishap uint8, first, second uint32, patch []byte) {
		spoiled := spoil(c.whole, mishap, first, second, patch)
		if met := c.read(t, spoiled); met == bytes.Equal(spoiled, c.whole) {
			t.Fatalf("damage was met: %v", met)
		}
		c.mergeLate(t, spoiled)
	})
}

func TestOpenRefusesAnyCutOrChangedByteOfTheHead(t *testing.T) {
	f := &file{data: sample().Bytes()}
	openSound(t, f)
	for i := f.head; i < len(f.data); i++ {
		cut, _ := open(t, f.data[:i])
		f.data[i] ^= 1 << (i % 8)
		changed, _ := open(t, f.data)
		f.data[i] ^= 1 << (i % 8)
		if cut != nil || changed != nil {
			t.Fatalf("damage at byte %d of %d went unnoticed", i, len(f.data))
		}
	}
}

func TestOpenReadsOnlyTheHead(t *testing.T) {
	built, docs := build(rand.New(rand.NewPCG(6, 0)), 2000, false)
	data, err := unix.Mmap(-1, 0, len(built.Bytes()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	testkit.Must(t, err)
	defer func() { testkit.Must(t, unix.Munmap(data)) }()
	copy(data, built.Bytes())
	f := &file{data: data}
	openSound(t, f)
	if size := len(data) - f.head; size > len(data)/10 {
		t.Fatalf("the head takes %d bytes of %d", size, len(data))
	}

	testkit.Must(t, unix.Mprotect(data[:f.head&^(os.Getpagesize()-1)], unix.PROT_NONE))
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			t.Errorf("more than the head was read: %v", fault)
		}
	}()
	s := openSound(t, f)
	testkit.Equal(t, "checksum", s.Checksum(), built.Checksum())
	for i, d := range docs {
		doc := uint32(i)
		same(t, "what the head has", []int{s.BodySize(doc), s.Weight(doc), int(s.Rank(doc))}, []int{len(d.body), built.Weight(doc), int(d.rank)})
	}
}

func TestTheLastHolderClosesTheFile(t *testing.T) {
	f := &file{data: sample().Bytes()}
	s := openSound(t, f)
	var closes []int
	for _, step := range []func(){s.Hold, s.Hold, s.Release, s.Release, s.Hold, s.Release, s.Release} {
		step()
		closes = append(closes, f.closes)
	}
	testkit.Equal(t, "closes after each step", closes, []int{0, 0, 0, 0, 0, 0, 1})
}
