// Package cache keeps an index's segments in files, which are mapped into memory, and a manifest
// from which the next process can start without reading every row of the store.
//
// The files are disposable, and are not synced: no byte of them is used before its checksum has been tested. A
// manifest serves only the build and the catalog that wrote it, so the files have no format to keep.
//
// One process at a time owns a folder, by a lock. Any other may start from the owner's files, but saves
// nothing, and unlinks each file that it makes. It takes the folder over once the owner has stopped.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"endorsed/internal/index"
	"endorsed/internal/index/segment"
)

const (
	lockName       = "lock"
	manifestName   = "manifest"
	segmentPattern = "index-*.segment"
)

// A Folder is an index.Directory. It is safe for concurrent use.
type Folder struct {
	// StoreID is saved with each checkpoint, and names where its store was.
	StoreID string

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

// Put implements index.Directory.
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

// A mapping is a segment.File.
type mapping struct {
	folder *Folder
	name   string // empty if the file has none
	data   []byte
}

func (m *mapping) open(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return segment.ErrDamaged
	}
	m.data, err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err == nil {
		m.ReadAhead(0, false)
	}
	return err
}

func (m *mapping) Bytes() []byte { return m.data }

// ReadAhead is off by default: the system would read 128 KB or more around each page that is missed,
// and on a small machine those would push out the pages that are in use.
func (m *mapping) ReadAhead(from int, ahead bool) {
	advice := unix.MADV_RANDOM
	if ahead {
		advice = unix.MADV_SEQUENTIAL
	}
	_ = unix.Madvise(m.data[from&^(os.Getpagesize()-1):], advice) // it changes only the speed
}

func (m *mapping) Close() {
	_ = unix.Munmap(m.data)
	m.folder.forget(m.name)
}

// A manifest is an index's checkpoint, with the names of its files. Its own file begins with a checksum.
type manifest struct {
	Origin  origin
	StoreID string
	Names   [][]string // each table's
	// Its head also tells one history from another, since a position has a random part.
	State index.State
}

// An origin is what decides the facts that an index takes from a row.
type origin struct {
	Release uint64
	Catalog [sha256.Size]byte
}

// release is a digest of the running program, since two builds may share a version.
// It is zero if the program cannot read itself.
var release = sync.OnceValue(func() uint64 {
	path, _ := os.Executable()
	program, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer program.Close()
	sum := xxhash.New()
	if _, err := io.Copy(sum, program); err != nil {
		return 0
	}
	return sum.Sum64()
})

// ErrNone means that nothing was saved.
var ErrNone = errors.New("there is none")

// Load returns the saved checkpoint, if accept takes its state. An error says why it is of no use.
func (f *Folder) Load(accept func(saved index.State, storeID string) error) (index.Checkpoint, error) {
	m, err := f.readManifest()
	if err == nil {
		err = accept(m.State, m.StoreID)
	}
	if err != nil {
		return index.Checkpoint{}, err
	}
	f.list(m.names())
	checkpoint := index.Checkpoint{State: m.State, Files: make([][]segment.File, len(m.Names))}
	for i, names := range m.Names {
		for _, name := range names {
			file, err := f.reopen(name)
			if err != nil {
				for _, file := range slices.Concat(checkpoint.Files...) {
					file.Close()
				}
				return index.Checkpoint{}, fmt.Errorf("%s: %w", name, err)
			}
			checkpoint.Files[i] = append(checkpoint.Files[i], file)
		}
	}
	return checkpoint, nil
}

func (f *Folder) readManifest() (m manifest, err error) {
	data, err := os.ReadFile(filepath.Join(f.dir, manifestName))
	switch {
	case errors.Is(err, fs.ErrNotExist) || !f.Lasts():
		return m, ErrNone
	case err != nil:
		return m, err
	case len(data) < sha256.Size || sha256.Sum256(data[sha256.Size:]) != [sha256.Size]byte(data):
		return m, errors.New("its manifest is damaged")
	}
	err = gob.NewDecoder(bytes.NewReader(data[sha256.Size:])).Decode(&m)
	switch {
	case err != nil || m.Origin.Release != f.origin.Release || f.origin.Release == 0:
		return m, errors.New("another release made it")
	case m.Origin.Catalog != f.origin.Catalog:
		return m, errors.New("it was made for other apps or lexicons")
	}
	return m, nil
}

func (f *Folder) reopen(name string) (*mapping, error) {
	file, err := os.Open(filepath.Join(f.dir, name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	m := &mapping{folder: f, name: name}
	err = m.open(file)
	f.open[name] = err == nil
	return m, err
}

// Discard removes what was saved, so that its successor has the room.
func (f *Folder) Discard() {
	if f.owned() {
		_ = os.Remove(filepath.Join(f.dir, manifestName))
	}
	f.list(nil)
}

func (m manifest) names() map[string]bool {
	names := map[string]bool{}
	for _, name := range slices.Concat(m.Names...) {
		names[name] = true
	}
	return names
}

// Own takes the folder if that has come free, and reports whether this process has it.
func (f *Folder) Own() bool {
	if f.Lasts() {
		_, _ = f.lock.TryLock() // it was possible at the start, and the next save tries again
	}
	return f.owned()
}

// Save makes a checkpoint of this folder's files the one that the next
// process starts from, in one step. The folder must be owned.
func (f *Folder) Save(checkpoint index.Checkpoint) error {
	m := manifest{Origin: f.origin, StoreID: f.StoreID, State: checkpoint.State, Names: make([][]string, len(checkpoint.Files))}
	for i, files := range checkpoint.Files {
		for _, file := range files {
			name, err := f.nameOf(file.(*mapping))
			if err != nil {
				return err
			}
			m.Names[i] = append(m.Names[i], name)
		}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(m); err != nil {
		return err
	}
	sum := sha256.Sum256(encoded.Bytes())
	name, err := f.writeBytes(append(sum[:], encoded.Bytes()...))
	if err != nil {
		return err
	}
	defer f.forget(name)
	if err := os.Rename(filepath.Join(f.dir, name), filepath.Join(f.dir, manifestName)); err != nil {
		return f.blame(err)
	}
	f.list(m.names())
	return nil
}

// nameOf writes a copy of a file that has no name, or none any more.
func (f *Folder) nameOf(m *mapping) (name string, err error) {
	if _, err := os.Stat(filepath.Join(f.dir, m.name)); err == nil && m.name != "" {
		return m.name, nil
	}
	m.ReadAhead(0, true)
	defer m.ReadAhead(0, false)
	f.forget(m.name)
	m.name, err = f.writeBytes(m.data)
	return m.name, err
}

func (f *Folder) writeBytes(data []byte) (name string, err error) {
	return f.write(func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}
