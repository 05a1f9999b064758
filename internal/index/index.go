// Package index has the store's records, accounts, labels and metadata, and the tail of its change log, with all that
// is needed to filter, count, page and join them. It is a function of the stored rows alone, so the order in which
// they arrive cannot show in an answer, and it can be thrown away at any time. It opens no file, but is given them by
// a Directory. It names no app: an app gives Rules for its collections.
//
// Each kind of row has a table (see package table), and so does each collection and each Counter. An Index is the
// writer's side. Each change adds one small segment to the tables that it touches, and publishes the result as the
// next Snapshot, which shares all the rest. Every read is of a snapshot, and never waits for the writer.
//
// # Snapshots and mappings
//
// Segments are files that are mapped into memory, of which the garbage collector knows nothing. So a snapshot counts
// its readers and holds its segments, and a mapping ends when the last snapshot that holds it loses its last reader.
// Whoever calls Acquire must call Release, and must not use the snapshot or its entries after that. A string that is
// called a view lies in a mapping, and to read it later may end the process.
//
// # Damage
//
// A file's blocks are verified when they are first used, and a damaged one reads as nothing. All that was worked out
// from it is then in doubt: an answer, a plan, and the flags of every later snapshot. So whoever reads must ask Err
// after the reading and before anything leaves the process. Whoever owns the index waits on Damaged, and loads it afresh.
package index

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/index/table"
	"endorsed/internal/record"
)

// An Index is safe for concurrent use. Its methods change it, and all reading is done on a Snapshot.
type Index struct {
	Catalog *Catalog
	// Delayed, if set, tells Resolve of a record whose event waits for a commit.
	Delayed func(uri string) bool

	directory Directory
	labelers  []syntax.DID
	now       func() time.Time
	// current is what changes build on, and served what readers get. They differ only after a Restart.
	current, served atomic.Pointer[Snapshot]
	diskFull        atomic.Pointer[mergeLimit]

	// merging is held by whoever replaces segments, and writing from the start of a transaction until it is published.
	merging, writing sync.Mutex

	// usage is by the hash of a DID. Only the write path asks for it, so it is no part of a snapshot, where each
	// commit would have to write a row for each of its authors. usageMu also keeps it in step with current.
	usageMu sync.Mutex
	usage   map[hash]Usage
}

// New returns an empty index in which only the labels of labelers count.
func New(catalog *Catalog, directory Directory, labelers []syntax.DID, now func() time.Time) *Index {
	x := &Index{Catalog: catalog, directory: directory, labelers: labelers, now: now, usage: map[hash]Usage{}}
	x.publish(x.emptySnapshot(newSeed()), nil)
	return x
}

// Acquire returns the index as it is now. The caller must release it.
func (x *Index) Acquire() *Snapshot { return x.withoutExpiredLabels(x.acquire()) }

func (x *Index) acquire() *Snapshot {
	for {
		s := x.served.Load()
		if readers := s.readers.Load(); readers > 0 && s.readers.CompareAndSwap(readers, readers+1) {
			return s
		}
	}
}

// Read asks the current snapshot one question about its rows, counts or metadata. The answer must not be a view of it.
// A query needs Acquire, which also takes away the flags of labels that have expired.
func Read[T any](x *Index, ask func(*Snapshot) T) T {
	s := x.acquire()
	defer s.Release()
	return ask(s)
}

// publish makes a finished snapshot current, together with what each author has gained. The caller holds writing.
func (x *Index) publish(s *Snapshot, gains map[hash]Usage) {
	s.seal()
	x.usageMu.Lock()
	for author, gain := range gains {
		if sum := x.usage[author].plus(gain); sum.Rows == 0 {
			delete(x.usage, author)
		} else {
			x.usage[author] = sum
		}
	}
	old := x.current.Swap(s)
	x.usageMu.Unlock()
	if !s.partial {
		s.readers.Add(1)
		x.serve(s)
	}
	if old != nil {
		old.Release()
	}
}

// serve takes over one of a snapshot's readers.
func (x *Index) serve(s *Snapshot) {
	old := x.served.Swap(s)
	if old == nil {
		return
	}
	if old.moved != s.moved {
		close(old.moved)
	}
	old.Release()
}

// Restart empties the index. Readers go on getting its last snapshot until it has a head again.
func (x *Index) Restart() {
	x.merging.Lock()
	defer x.merging.Unlock()
	x.writing.Lock()
	defer x.writing.Unlock()
	x.usageMu.Lock()
	x.usage = map[hash]Usage{}
	x.usageMu.Unlock()
	empty := x.emptySnapshot(x.current.Load().seed)
	empty.partial = true
	x.publish(empty, nil)
}

// Abandon lets that last snapshot's files go. Its readers, and any others until there is a head, find the index damaged.
func (x *Index) Abandon() {
	x.served.Load().reportDamage()
	none := x.emptySnapshot(x.current.Load().seed)
	none.reportDamage()
	none.seal()
	x.serve(none)
}

// ErrDamaged means that what was read must not be used.
var ErrDamaged = segment.ErrDamaged

// Err is that of the snapshot that readers get.
func (x *Index) Err() error { return x.served.Load().Err() }

// Damaged returns a channel that closes once Err is not nil.
func (x *Index) Damaged() <-chan struct{} { return x.served.Load().damaged }

// Version changes whenever the rows may have. It grows by about one for each row applied.
func (x *Index) Version() uint64 { return x.current.Load().version }

// Usage is what an author's records take.
type Usage struct {
	Rows int // tombstones included
	// Bytes counts each record's body, or what its words and links take in the index if that is more.
	Bytes int
	// Subjects counts the records that have a record.Subject, whether or not they are hidden.
	Subjects int
}

func (u Usage) plus(gain Usage) Usage {
	return Usage{u.Rows + gain.Rows, u.Bytes + gain.Bytes, u.Subjects + gain.Subjects}
}

// Usage returns what an author's records take.
func (x *Index) Usage(did syntax.DID) Usage {
	return x.usageOf(x.current.Load().seed.hash(string(did)))
}

func (x *Index) usageOf(author hash) Usage {
	x.usageMu.Lock()
	defer x.usageMu.Unlock()
	return x.usage[author]
}

// A commit's segments begin on the heap. Merge writes all but small results straight to files, and Checkpoint moves
// the rest there, so the heap has only the latest writes. The index's owner decides when to call them. Both hold
// merging, so the current segments stay current while they work, and changes go on meanwhile.

const (
	// smallestFile is the weight below which a merged segment stays on the heap, as it will soon be merged again.
	smallestFile = 256 << 10
	// largestMerge bounds the spare disk that a merge needs, and the time for which it delays the next.
	largestMerge = 96 << 20
)

// The efforts of merging: for a flood of writes, and for a quiet moment.
var (
	Lightly    = table.Lightly
	Thoroughly = table.Thoroughly
)

// A Directory keeps the index's files.
type Directory interface {
	// Put makes a file of what write gives it.
	Put(write func(io.Writer) error) (segment.File, error)
}

// A mergeLimit keeps merges small for a while after the directory has had no room for one.
type mergeLimit struct {
	largest int
	until   time.Time
}

func (x *Index) largestMerge(t *Table) int {
	largest := largestMerge
	if limit := x.diskFull.Load(); limit != nil && time.Now().Before(limit.until) {
		largest = limit.largest
	}
	if t.layout.id == logTable {
		return min(largest, smallestFile) // it is seldom read and soon dropped, so it is written only once
	}
	return largest
}

// Merge rewrites one run of segments in each table that has too many, or too many dead rows, and reports whether any had.
func (x *Index) Merge(ctx context.Context, effort table.Effort) (merged bool) {
	x.merging.Lock()
	defer x.merging.Unlock()
	for id := range x.current.Load().tables {
		t := &x.current.Load().tables[id]
		m := t.rows.PlanMerge(effort, x.largestMerge(t))
		if m == nil || ctx.Err() != nil || t.snapshot.Err() != nil {
			continue
		}
		if t.collection != nil {
			m.Segments.Compare = compareByKey
		}
		if err := x.merge(ctx, id, m); err != nil {
			x.diskFull.Store(&mergeLimit{m.Weight / 2, time.Now().Add(time.Minute)})
		}
		merged = true
	}
	return merged
}

func (x *Index) merge(ctx context.Context, id int, m *table.Merge) (err error) {
	var merged *segment.Segment
	if m.Weight < smallestFile {
		merged, err = m.Segments.InMemory(ctx)
	} else {
		merged, err = x.writeFile(func(w io.Writer) error { return m.Segments.Write(ctx, w) })
	}
	if err != nil {
		return err
	}
	defer merged.Release()
	x.update(func(tx *txn) bool {
		tx.rows.Splice(&tx.next.tables[id].rows, m, merged)
		return true
	})
	return nil
}

// writeFile returns a new segment, which the caller holds.
func (x *Index) writeFile(write func(io.Writer) error) (*segment.Segment, error) {
	file, err := x.directory.Put(write)
	if err != nil {
		return nil, err
	}
	return segment.Open(file, x.current.Load().reportDamage)
}

// HeapBytes is the size of the segments that have no file yet.
func (x *Index) HeapBytes() (size int) {
	for each := range x.current.Load().segments {
		if each.File() == nil {
			size += len(each.Bytes())
		}
	}
	return size
}

// A Checkpoint is all that an index of the same build and catalog needs to start from.
type Checkpoint struct {
	// Files has each table's.
	Files   [][]segment.File
	Version uint64
	State
}

// State is the part of a checkpoint that no segment has: what changes in place, and what it would take every row to work out.
type State struct {
	Head       Head
	Began      int64 // record.Began, which tells one store from another
	Seed       [2]uint64
	Flags      []map[Flag][]uint64 // each table's
	Checksums  [][]uint32          // each file's
	NextExpiry int64
	Usage      map[hash]Usage
}

// Checkpoint moves every segment of the current snapshot off the heap. Unless the index
// is damaged, it then calls save with that snapshot's checkpoint, which lasts for that call.
func (x *Index) Checkpoint(save func(Checkpoint) error) error {
	x.merging.Lock()
	defer x.merging.Unlock()
	x.usageMu.Lock()
	s := x.current.Load()
	c := Checkpoint{Version: s.version, State: State{Head: s.head, Seed: s.seed, NextExpiry: s.nextExpiry, Usage: maps.Clone(x.usage)}}
	x.usageMu.Unlock()
	c.Began = s.Meta(record.Began)
	copies, err := x.moveToFiles(s)
	if err != nil || s.Err() != nil {
		return err
	}
	for _, t := range s.tables {
		files, checksums, flags := []segment.File{}, []uint32{}, map[Flag][]uint64{}
		for _, each := range t.rows.Segments {
			files, checksums = append(files, cmp.Or(copies[each], each).File()), append(checksums, each.Checksum())
		}
		for flag, set := range t.rows.Flags() {
			flags[flag] = set.Words()
		}
		c.Files, c.Checksums, c.Flags = append(c.Files, files), append(c.Checksums, checksums), append(c.Flags, flags)
	}
	return save(c)
}

// moveToFiles returns the segments that have replaced those that s has on the heap. If it fails, it keeps what it has done.
func (x *Index) moveToFiles(s *Snapshot) (copies map[*segment.Segment]*segment.Segment, err error) {
	copies = map[*segment.Segment]*segment.Segment{}
	for each := range s.segments {
		if each.File() != nil {
			continue
		}
		var inFile *segment.Segment
		inFile, err = x.writeFile(func(w io.Writer) error {
			_, err := w.Write(each.Bytes())
			return err
		})
		if err != nil {
			break
		}
		copies[each] = inFile
	}
	x.update(func(tx *txn) bool {
		for id := range tx.next.tables {
			tx.rows.Swap(&tx.next.tables[id].rows, copies)
		}
		return true
	})
	for _, inFile := range copies {
		inFile.Release()
	}
	return copies, err
}

// Restore starts an index, which has had no change, from a checkpoint. It takes the files, even if it fails.
func (x *Index) Restore(c Checkpoint) (err error) {
	s := x.emptySnapshot(c.Seed)
	segments := make([][]*segment.Segment, len(c.Files))
	for id, files := range c.Files {
		for i, file := range files {
			opened, damage := segment.Open(file, s.reportDamage)
			if damage != nil {
				err = damage
				continue
			}
			defer opened.Release()
			if opened.Checksum() != c.Checksums[id][i] {
				err = errors.New("a file is another than the manifest lists")
			}
			segments[id] = append(segments[id], opened)
		}
	}
	if err != nil {
		return err
	}
	s.head, s.nextExpiry = c.Head, c.NextExpiry
	for id := range s.tables {
		s.tables[id].rows = table.Restore(segments[id], c.Flags[id])
	}
	x.writing.Lock()
	defer x.writing.Unlock()
	x.publish(s, c.Usage)
	return nil
}
