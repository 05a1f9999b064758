package nodetest

import (
	"slices"
	"testing"

	"endorsed/internal/index"
	"endorsed/internal/index/segment"
	"endorsed/internal/testing/testkit"
)

// Checkpoint returns an index's image, with files of its own that a test can change.
func Checkpoint(t testing.TB, x *index.Index) (copied index.Checkpoint) {
	testkit.Must(t, x.Checkpoint(func(image index.Checkpoint) error {
		copied = CopyCheckpoint(image)
		return nil
	}))
	return copied
}

// CopyCheckpoint gives an image such files.
func CopyCheckpoint(image index.Checkpoint) index.Checkpoint {
	copied := index.Checkpoint{State: image.State, Files: make([][]segment.File, len(image.Files))}
	for place, files := range image.Files {
		for _, file := range files {
			copied.Files[place] = append(copied.Files[place], heapFile(slices.Clone(file.Bytes())))
		}
	}
	return copied
}

type heapFile []byte

func (f heapFile) Bytes() []byte { return f }

func (heapFile) ReadAhead(int, bool) {}

func (heapFile) Close() {}
