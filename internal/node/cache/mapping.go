package cache

import (
	"os"

	"golang.org/x/sys/unix"

	"endorsed/internal/index/segment"
)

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
