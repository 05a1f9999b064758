// Package cache keeps an index's segments in files, which are mapped into memory,
// and a manifest from which the next process can start.
//
// The files are disposable, and are not synced: a start checks every byte of them.
// No fault here stops the daemon, which only has to keep more in memory.
package cache

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"endorsed/internal/index/segment"
)

const (
	lockName       = "lock"
	manifestName   = "manifest"
	segmentPattern = "index-*.segment"
	// rest is how long the folder is left alone after it has failed.
	rest = time.Minute
)

// A Folder is an index.Shelf. It is safe for concurrent use.
//
// One process at a time owns it. Any other may start from the owner's files, but
// saves nothing, and takes the name from each file that it makes.
type Folder struct {
	dir    string
	origin origin
	lock   *flock.Flock

	mu sync.Mutex
	// files has the segments that this process has a file of, and listed the files in the manifest.
	files  map[*segment.Segment]string
	listed map[string]bool
	// A disk too full for a merge may still have room for a save, so each rests by itself.
	// A time is zero once that work has succeeded since.
	mergeFailed, saveFailed time.Time
}

// Borrow returns a folder that is only room for this process's segments.
func Borrow(dir string) *Folder {
	f := &Folder{dir: dir, lock: flock.New(filepath.Join(dir, lockName)), files: map[*segment.Segment]string{}}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		f.fail(err, &f.mergeFailed)
	}
	return f
}

// Open also takes the folder for an index of a catalog, if no other process has it.
func Open(dir string, catalog [32]byte) *Folder {
	f := Borrow(dir)
	f.origin = origin{Release: release(), Catalog: catalog}
	owned, err := f.own()
	if err != nil {
		f.fail(err, &f.saveFailed)
	} else if !owned {
		slog.Info("another process has the index cache, so this one saves nothing there until that has stopped", "dir", dir)
	}
	return f
}

func (f *Folder) own() (bool, error) {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return false, err
	}
	return f.lock.TryLock()
}

// Close gives the folder up. Its segments stay readable.
func (f *Folder) Close() { _ = f.lock.Close() }

// fail needs mu.
func (f *Folder) fail(err error, when *time.Time) {
	if f.mergeFailed.IsZero() && f.saveFailed.IsZero() {
		slog.Warn("cannot write the index cache, so more of the index stays in memory", "dir", f.dir, "error", err)
	}
	*when = time.Now()
}

// Usable implements index.Shelf.
func (f *Folder) Usable() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.mergeFailed) > rest
}

// Put implements index.Shelf.
func (f *Folder) Put(ctx context.Context, merge *segment.Merge) *segment.Segment {
	s, name, err := f.merge(ctx, merge)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		if ctx.Err() == nil {
			f.fail(err, &f.mergeFailed)
		}
		return nil
	}
	f.mergeFailed = time.Time{}
	if f.lock.Locked() {
		f.files[s] = name
	}
	return s
}

func (f *Folder) merge(ctx context.Context, merge *segment.Merge) (s *segment.Segment, name string, err error) {
	file, err := os.CreateTemp(f.dir, segmentPattern)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if !f.lock.Locked() {
		_ = os.Remove(file.Name()) // its room comes free with the mapping, however the process ends
	}
	err = merge.Write(ctx, file)
	if err == nil {
		s, err = mapFile(file, func(data []byte) (*segment.Segment, error) { return segment.Trust(data), nil })
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return s, filepath.Base(file.Name()), err
}

// write returns the name of a new file. It is named as a segment's, so that Prune finds one that is left over.
func (f *Folder) write(data []byte) (name string, err error) {
	file, err := os.CreateTemp(f.dir, segmentPattern)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return filepath.Base(file.Name()), err
}

// Prune removes the files that neither the manifest nor the index needs. It may take
// one that a merge is making. That stays mapped, and the next save writes it again.
func (f *Folder) Prune(inUse [][]*segment.Segment) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.lock.Locked() {
		return
	}
	files, needed := map[*segment.Segment]string{}, map[string]bool{}
	for _, table := range inUse {
		for _, s := range table {
			if name := f.files[s]; name != "" {
				files[s], needed[name] = name, true
			}
		}
	}
	f.files = files
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		name := entry.Name()
		if isSegment, _ := filepath.Match(segmentPattern, name); isSegment && !needed[name] && !f.listed[name] {
			_ = os.Remove(filepath.Join(f.dir, name))
		}
	}
}
