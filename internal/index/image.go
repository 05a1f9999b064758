package index

import (
	"errors"
	"maps"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
)

// An Image is all that an index of the same release and catalog needs to start from.
type Image struct {
	// Segments has each table's.
	Segments [][]*segment.Segment
	State
}

// State is the part of an image that changes in place.
type State struct {
	Seed      [2]uint64
	Flags     []map[Flag][]uint64 // each table's
	NextLapse int64
	Dormant   []syntax.DID
}

// Segments returns each table's.
func (s *Snapshot) Segments() [][]*segment.Segment {
	segments := make([][]*segment.Segment, len(s.tables))
	for place, t := range s.tables {
		for _, p := range t.parts {
			segments[place] = append(segments[place], p.Segment)
		}
	}
	return segments
}

// Image returns the index as it is now, if that is still a version.
func (x *Index) Image(version uint64) (image Image, current bool) {
	x.ledger.mu.Lock()
	defer x.ledger.mu.Unlock()
	s := x.Snapshot()
	if s.version != version {
		return Image{}, false
	}
	image = Image{s.Segments(), State{Seed: s.seed, NextLapse: s.nextLapse, Dormant: slices.Collect(maps.Keys(x.ledger.dormant))}}
	for _, t := range s.tables {
		flags := map[Flag][]uint64{}
		for flag, bits := range t.flags {
			flags[flag] = bits.Words()
		}
		image.Flags = append(image.Flags, flags)
	}
	return image, true
}

// Restore starts an index, which has had no change, from an image.
func (x *Index) Restore(image Image) error {
	s := emptySnapshot(x.Catalog, image.Seed)
	if len(image.Segments) != len(s.tables) || len(image.Flags) != len(s.tables) {
		return errors.New("it has other tables")
	}
	s.nextLapse = image.NextLapse
	for place := range s.tables {
		t := &s.tables[place]
		t.flags = map[Flag]*bitset.BitSet{}
		for flag, words := range image.Flags[place] {
			t.flags[flag] = bitset.From(words)
		}
		for _, each := range image.Segments[place] {
			t.parts = append(t.parts, newPart(each, t.size(), t.flag(held)))
		}
	}
	x.ledger.mu.Lock()
	defer x.ledger.mu.Unlock()
	for t := range s.collections {
		for e := range t.Held {
			author := s.seed.hash(e.did())
			x.ledger.usage[author] = x.ledger.usage[author].with(e, +1)
		}
	}
	for _, did := range image.Dormant {
		x.ledger.dormant[did] = true
	}
	x.current.Store(s)
	return nil
}
