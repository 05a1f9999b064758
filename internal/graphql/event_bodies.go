package graphql

import (
	"context"
	"slices"
	"sync"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// aheadBytes is about how much of a commit's bodies one command brings into the cache.
const aheadBytes = 1 << 20

// A batch is the events that a subscription is being run for.
type batch struct {
	events  []record.Event
	current int
	read    int // how many have had their bodies read
}

type batchKey struct{}

type bodyReader = func(context.Context, []index.Body) ([]string, error)

// readingAhead lets an event that needs a body bring those of the events after
// it into the cache. A subscription that needs none then costs no command.
func readingAhead(x *index.Index, read bodyReader) bodyReader {
	var mu sync.Mutex // held through a read, which the other subscribers then find cached
	return func(ctx context.Context, wanted []index.Body) ([]string, error) {
		b, _ := ctx.Value(batchKey{}).(*batch)
		if b == nil || b.read > b.current {
			return read(ctx, wanted)
		}
		forms := map[bool]bool{}
		for _, body := range wanted {
			forms[body.AsWritten] = true
		}
		all := slices.Clone(wanted)
		b.read = b.current + 1
		for size := 0; b.read < len(b.events) && size < aheadBytes; b.read++ {
			e := x.Get(b.events[b.read].URI)
			if !e.Exists() {
				continue
			}
			for asWritten := range forms {
				all = append(all, index.Body{Entry: e, AsWritten: asWritten})
				size += e.Size()
			}
		}
		mu.Lock()
		defer mu.Unlock()
		bodies, err := read(ctx, all)
		if err != nil {
			return nil, err
		}
		return slices.Clone(bodies[:len(wanted)]), nil
	}
}
