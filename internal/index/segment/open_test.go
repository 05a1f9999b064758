package segment_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"endorsed/internal/index/segment"
)

// sample is small, and has a lane and a posting of each form.
func sample() []byte {
	b := new(segment.Builder)
	for n := range 40 {
		b.Add(string(rune('A'+n)), nil)
		b.Post(keys[n%2])
		if n%30 == 0 {
			b.Post(keys[2])
			b.Place(keys[2], 7)
		}
	}
	b.Post(keys[3])
	return b.Finish().Bytes()
}

func resealed(data []byte) []byte {
	body := slices.Clone(data[:max(len(data)-4, 0)])
	return binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

// use reads and merges all of whatever Open accepts.
func use(t *testing.T, data []byte) {
	s, err := segment.Open(data)
	if err != nil {
		return
	}
	for _, each := range []*segment.Segment{s, run(t, segment.NewMerge([]*segment.Segment{s, s}, func(source int, doc uint32) bool { return source == 0 || doc%2 == 0 }))} {
		for doc := range uint32(each.Len()) {
			_, _, _ = each.Doc(doc).Name(), each.Doc(doc).Value(), each.Weight(doc)
		}
		words := make([]uint64, (each.Len()+63)/64)
		for p := range each.Postings(0, math.MaxUint64) {
			p.AddTo(words)
			p.CountIn(words)
			for doc := range p.All {
				each.Doc(doc)
			}
		}
		for _, key := range keys {
			each.Posting(key).AddTo(words)
			for i, lane := 0, each.Lane(key); i < lane.Len(); i++ {
				each.Doc(lane.Doc(i))
			}
		}
	}
}

func TestOpenRefusesAnyCutOrChangedByte(t *testing.T) {
	whole := sample()
	for i := range whole {
		changed := slices.Clone(whole)
		changed[i] ^= 1 << (i % 8)
		for _, data := range [][]byte{whole[:i], whole[i+1:], changed} {
			if _, err := segment.Open(data); err == nil {
				t.Fatalf("damage at byte %d of %d went unnoticed", i, len(whole))
			}
		}
		for _, value := range []byte{0, changed[i], 0x7f, 0xff} {
			changed[i] = value
			use(t, resealed(changed))
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(sample())
	for size := range 3 {
		s, _ := build(rand.New(rand.NewPCG(4, 0)), size)
		f.Add(s.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		use(t, data)
		use(t, resealed(data))
	})
}
