package nodetest

import (
	"slices"
	"testing"

	"endorsed/internal/index"
	"endorsed/internal/index/segment"
	"endorsed/internal/testing/testkit"
)

// Image returns an index's image, with files of its own that a test can change.
func Image(t testing.TB, x *index.Index) (copied index.Image) {
	testkit.Must(t, x.Shelve(func(image index.Image) error {
		copied = CopyImage(image)
		return nil
	}))
	return copied
}

// CopyImage gives an image such files.
func CopyImage(image index.Image) index.Image {
	copied := index.Image{State: image.State, Files: make([][]segment.File, len(image.Files))}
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
