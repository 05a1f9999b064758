package index

import (
	"cmp"
	"errors"
	"io"
	"maps"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// A Directory keeps the index's files.
type Directory interface {
	// Put makes a file of what write gives it.
	Put(write func(io.Writer) error) (segment.File, error)
}

// An Checkpoint is all that an index of the same release and catalog needs to start from.
type Checkpoint struct {
	// Files has each table's.
	Files   [][]segment.File
	Version uint64
	State
}

// State is the part of an image that changes in place, and what it would take every row to work out.
type State struct {
	Head       Head
	Began      int64 // the mark, which tells one store from another
	Seed       [2]uint64
	Flags      []map[Flag][]uint64 // each table's
	Checksums  [][]uint32          // each file's
	NextExpiry int64
	Usage      map[hash]Usage
}

// shelve returns a new segment in a file, which the caller holds. It needs merging.
func (x *Index) shelve(write func(io.Writer) error) (*segment.Segment, error) {
	file, err := x.shelf.Put(write)
	if err != nil {
		return nil, err
	}
	return segment.Open(file, x.current.Load().health.fail)
}

// HeapBytes is the size of the segments that have no file yet.
func (x *Index) HeapBytes() (size int) {
	for p := range x.current.Load().parts {
		if p.File() == nil {
			size += len(p.Bytes())
		}
	}
	return size
}

// Checkpoint moves every segment of the current snapshot off the heap. It then calls
// save with that snapshot's image, which lasts for that call. Changes go on meanwhile.
func (x *Index) Checkpoint(save func(Checkpoint) error) error {
	x.merging.Lock()
	defer x.merging.Unlock()
	x.ledger.mu.Lock()
	s := x.current.Load() // its segments stay current while merging is held
	image := Checkpoint{Version: s.version, State: State{Head: s.head, Seed: s.seed, NextExpiry: s.nextLapse, Usage: maps.Clone(x.ledger.usage)}}
	x.ledger.mu.Unlock()
	image.Began = s.Meta(record.Began)
	shelved, err := x.shelveAll(s)
	if err != nil || s.Err() != nil {
		return err
	}
	for _, t := range s.tables {
		files, checksums, flags := []segment.File{}, []uint32{}, map[Flag][]uint64{}
		for _, p := range t.parts {
			files, checksums = append(files, cmp.Or(shelved[p.Segment], p.Segment).File()), append(checksums, p.Checksum())
		}
		for flag, bits := range t.flags {
			flags[flag] = bits.Words()
		}
		image.Files, image.Checksums, image.Flags = append(image.Files, files), append(image.Checksums, checksums), append(image.Flags, flags)
	}
	return save(image)
}

// shelveAll returns the segments that have taken the places of those that s has on the heap.
func (x *Index) shelveAll(s *Snapshot) (shelved map[*segment.Segment]*segment.Segment, err error) {
	shelved = map[*segment.Segment]*segment.Segment{}
	for p := range s.parts {
		if p.File() != nil {
			continue
		}
		var twin *segment.Segment
		twin, err = x.shelve(func(w io.Writer) error {
			_, err := w.Write(p.Bytes())
			return err
		})
		if err != nil {
			break
		}
		defer twin.Release()
		shelved[p.Segment] = twin
	}
	x.change(func(d *draft) {
		for place := range d.tables {
			d.own(&d.tables[place])
		}
		for p := range d.parts {
			p.Segment = cmp.Or(shelved[p.Segment], p.Segment)
		}
	})
	return shelved, err
}

// Restore starts an index, which has had no change, from an image. It takes the files, even if it fails.
func (x *Index) Restore(image Checkpoint) (err error) {
	s := x.emptySnapshot(image.Seed)
	segments := make([][]*segment.Segment, len(image.Files))
	for place, files := range image.Files {
		for i, file := range files {
			opened, damage := segment.Open(file, s.health.fail)
			if damage != nil {
				err = damage
				continue
			}
			defer opened.Release()
			if opened.Checksum() != image.Checksums[place][i] {
				err = errors.New("a file is another than the manifest lists")
			}
			segments[place] = append(segments[place], opened)
		}
	}
	if err != nil {
		return err
	}
	s.head, s.nextLapse = image.Head, image.NextExpiry
	for place := range s.tables {
		t := &s.tables[place]
		for flag, words := range image.Flags[place] {
			t.flags[flag] = bitset.From(words)
		}
		for _, each := range segments[place] {
			t.parts = append(t.parts, newPart(each, t.size(), t.flag(held)))
		}
	}
	x.writing.Lock()
	defer x.writing.Unlock()
	x.publish(s, func() { maps.Copy(x.ledger.usage, image.Usage) })
	return nil
}
