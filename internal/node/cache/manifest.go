package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"endorsed/internal/index"
	"endorsed/internal/index/segment"
)

// A manifest is an index's image, with the names of its files. Its own file begins with a checksum.
type manifest struct {
	Origin origin
	Names  [][]string // each table's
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

// Load returns the saved image, if accept takes its state. An error says why it is of no use.
func (f *Folder) Load(accept func(index.State) error) (index.Checkpoint, error) {
	m, err := f.readManifest()
	if err == nil {
		err = accept(m.State)
	}
	if err != nil {
		return index.Checkpoint{}, err
	}
	f.list(m.names())
	image := index.Checkpoint{State: m.State, Files: make([][]segment.File, len(m.Names))}
	for i, names := range m.Names {
		for _, name := range names {
			file, err := f.reopen(name)
			if err != nil {
				for _, file := range slices.Concat(image.Files...) {
					file.Close()
				}
				return index.Checkpoint{}, fmt.Errorf("%s: %w", name, err)
			}
			image.Files[i] = append(image.Files[i], file)
		}
	}
	return image, nil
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

// Save makes an image of this folder's files the one that the next process starts from, in one step. The folder must be owned.
func (f *Folder) Save(image index.Checkpoint) error {
	m := manifest{Origin: f.origin, State: image.State, Names: make([][]string, len(image.Files))}
	for i, files := range image.Files {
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
