package index_test

import (
	"testing"

	"endorsed/internal/record"
	. "endorsed/internal/testing/world"
)

// A world also remembers the labels that it has written.
type world struct {
	*World
	labels []record.Label
}

func newWorld(t *testing.T, seed uint64) *world { return &world{World: NewWorld(t, seed)} }
