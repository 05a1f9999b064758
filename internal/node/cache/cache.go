// Package cache keeps an index's segments in files, which are mapped into memory,
// and a manifest from which the next process can start.
//
// The files are disposable, and are not synced: no byte of them is used before its checksum has been tested.
package cache

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"endorsed/internal/index/segment"
)

const (
	lockName       = "lock"
	manifestName   = "manifest"
	segmentPattern = "index-*.segment"
)

// A Folder is an index.Shelf. It is safe for concurrent use.
//
// One process at a time owns it. Any other may start from the owner's files, but
// saves nothing, and takes the name from each file that it makes.
type Folder struct {
	dir    string
	origin origin
	lock   *flock.Flock

	// mu is held while a file gets or loses its name. A file keeps that while it is open or the manifest lists it.
	mu           sync.Mutex
	open, listed map[string]bool
}

// Borrow returns a folder that is only room for this process's segments. It fails if that cannot be written.
func Borrow(dir string) (*Folder, error) {
	f := &Folder{dir: dir, open: map[string]bool{}}
	file, _, err := f.create()
	if err != nil {
		return nil, f.blame(err)
	}
	return f, file.Close()
}

// Open also takes the folder for an index of a catalog, if no other process has it.
func Open(dir string, catalog [32]byte) (*Folder, error) {
	f, err := Borrow(dir)
	if err != nil {
		return nil, err
	}
	f.origin, f.lock = origin{Release: release(), Catalog: catalog}, flock.New(filepath.Join(dir, lockName))
	owned, err := f.lock.TryLock()
	if err == nil && !owned {
		slog.Info("another process has the index cache, so this one saves nothing there until that has stopped", "dir", dir)
	}
	return f, f.blame(err)
}

func (f *Folder) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the index's files in %s: %w", f.dir, err)
}

// Lasts is false for a folder that is borrowed.
func (f *Folder) Lasts() bool { return f.lock != nil }

func (f *Folder) owned() bool { return f.Lasts() && f.lock.Locked() }

// Close gives the folder up. Its segments stay readable.
func (f *Folder) Close() {
	if f.Lasts() {
		_ = f.lock.Close()
	}
}

// create returns a new file. Unless this process owns the folder it has no name, so
// that its room comes free with its mapping, however the process ends.
func (f *Folder) create() (file *os.File, name string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := os.MkdirAll(f.dir, 0o700); err != nil { // someone may have deleted it
		return nil, "", err
	}
	file, err = os.CreateTemp(f.dir, segmentPattern)
	if err != nil {
		return nil, "", err
	}
	if !f.owned() {
		_ = os.Remove(file.Name())
		return file, "", nil
	}
	name = filepath.Base(file.Name())
	f.open[name] = true
	return file, name, nil
}

// forget ends this process's use of a file's name.
func (f *Folder) forget(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, name)
	if name != "" && !f.listed[name] && f.owned() {
		_ = os.Remove(filepath.Join(f.dir, name))
	}
}

// write returns the name of a new file, which the caller must forget in the end.
func (f *Folder) write(fill func(*os.File) error) (name string, err error) {
	file, name, err := f.create()
	if err != nil {
		return "", f.blame(err)
	}
	if err := errors.Join(fill(file), file.Close()); err != nil {
		f.forget(name)
		return "", f.blame(err)
	}
	return name, nil
}

// Put implements index.Shelf.
func (f *Folder) Put(write func(io.Writer) error) (segment.File, error) {
	m := &mapping{folder: f}
	var err error
	m.name, err = f.write(func(file *os.File) error {
		if err := write(file); err != nil {
			return err
		}
		return m.open(file)
	})
	return m, err
}

// list notes the files of the manifest, and removes those that nothing needs.
func (f *Folder) list(names map[string]bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listed = names
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		name := entry.Name()
		if isSegment, _ := filepath.Match(segmentPattern, name); isSegment && f.owned() && !f.open[name] && !names[name] {
			_ = os.Remove(filepath.Join(f.dir, name))
		}
	}
}
