package segment_test

import (
	"slices"
	"testing"

	"endorsed/internal/index/segment"
)

// sample is small, and has a lane and a posting of each form.
func sample() []byte {
	b := new(segment.Builder)
	for n := range 40 {
		b.Add(string(rune('A'+n)), nil, "body")
		b.Post(keys[n%2])
		if n%30 == 0 {
			b.Post(keys[2])
			b.Place(keys[2], 7)
		}
	}
	b.Post(keys[3])
	return b.Finish().Bytes()
}

// A file notes what is asked of it.
type file struct {
	data   []byte
	closes int
}

func (f *file) Bytes() []byte { return f.data }

func (f *file) ReadAhead(int, bool) {}

func (f *file) Close() { f.closes++ }

func TestAnyCutOrChangedByteIsNoticed(t *testing.T) {
	whole := sample()
	for i := range whole {
		changed := slices.Clone(whole)
		changed[i] ^= 1 << (i % 8)
		for _, data := range [][]byte{whole[:i], whole[i+1:], changed} {
			told := false
			s, err := segment.Open(&file{data: data}, func() { told = true })
			if err == nil && (s.Doc(0) != "" || !told) { // the sample has one block
				t.Fatalf("damage at byte %d of %d went unnoticed", i, len(whole))
			}
		}
	}
}
