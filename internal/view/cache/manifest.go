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
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"endorsed/internal/index"
	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// A manifest is an index's image at one commit. Its file begins with a checksum.
type manifest struct {
	Origin origin
	// Head also tells one store from another, since a position has a random part.
	Head   record.Position
	Tables [][]listing
	State  index.State
}

type listing struct {
	Name     string
	Checksum uint32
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

// Load returns the saved image and its commit, if accept takes that. An error says why it is of no use.
func (f *Folder) Load(accept func(record.Position) error) (record.Position, index.Image, error) {
	m, err := f.readManifest()
	if err == nil {
		err = accept(m.Head)
	}
	if err != nil {
		return record.Position{}, index.Image{}, err
	}
	image, files := index.Image{State: m.State, Segments: make([][]*segment.Segment, len(m.Tables))}, map[*segment.Segment]string{}
	for i, table := range m.Tables {
		for _, listed := range table {
			s, err := f.open(listed)
			if err != nil {
				return record.Position{}, index.Image{}, fmt.Errorf("%s: %w", listed.Name, err)
			}
			image.Segments[i], files[s] = append(image.Segments[i], s), listed.Name
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock.Locked() {
		f.files, f.listed = files, m.names()
	}
	return m.Head, image, nil
}

func (f *Folder) readManifest() (m manifest, err error) {
	data, err := os.ReadFile(filepath.Join(f.dir, manifestName))
	switch {
	case errors.Is(err, fs.ErrNotExist):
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

func (f *Folder) open(listed listing) (*segment.Segment, error) {
	file, err := os.Open(filepath.Join(f.dir, filepath.Base(listed.Name)))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	s, err := mapFile(file, segment.Open)
	if err == nil && s.Checksum() != listed.Checksum {
		return nil, errors.New("it is another segment than the manifest lists")
	}
	return s, err
}

// Discard removes what was saved, so that its successor has the room.
func (f *Folder) Discard() {
	f.mu.Lock()
	if f.lock.Locked() {
		f.listed = nil
		_ = os.Remove(filepath.Join(f.dir, manifestName))
	}
	f.mu.Unlock()
	f.Prune(nil)
}

func (m manifest) names() map[string]bool {
	names := map[string]bool{}
	for _, table := range m.Tables {
		for _, listed := range table {
			names[listed.Name] = true
		}
	}
	return names
}

// CanSave reports whether Save is worth trying. It takes the folder if that has come free.
func (f *Folder) CanSave() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.saveFailed) <= rest {
		return false
	}
	owned, err := f.own()
	if err != nil {
		f.fail(err, &f.saveFailed)
	}
	return owned
}

// Save makes an image the one that the next process starts from, once CanSave has agreed.
// It writes only the segments that have no file yet, and replaces the manifest in one step.
func (f *Folder) Save(head record.Position, image index.Image) (saved bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.save(manifest{Origin: f.origin, Head: head, State: image.State}, image.Segments); err != nil {
		f.fail(err, &f.saveFailed)
		return false
	}
	f.saveFailed = time.Time{}
	return true
}

func (f *Folder) save(m manifest, tables [][]*segment.Segment) error {
	m.Tables = make([][]listing, len(tables))
	for i, table := range tables {
		for _, s := range table {
			name, err := f.fileOf(s)
			if err != nil {
				return err
			}
			m.Tables[i] = append(m.Tables[i], listing{name, s.Checksum()})
		}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(m); err != nil {
		return err
	}
	sum := sha256.Sum256(encoded.Bytes())
	name, err := f.write(append(sum[:], encoded.Bytes()...))
	if err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(f.dir, name), filepath.Join(f.dir, manifestName)); err != nil {
		return err
	}
	f.listed = m.names()
	return nil
}

// fileOf returns the name of a segment's file, which it writes if there is none, or none any more.
func (f *Folder) fileOf(s *segment.Segment) (name string, err error) {
	name = f.files[s]
	if _, err := os.Stat(filepath.Join(f.dir, name)); err == nil && name != "" {
		return name, nil
	}
	name, err = f.write(s.Bytes())
	if err == nil {
		f.files[s] = name
	}
	return name, err
}
