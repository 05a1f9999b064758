package index

import (
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A ledger has what the write path alone asks about an author. It is no part of a
// snapshot, where each commit would have to write a row for each of its authors.
type ledger struct {
	mu      sync.Mutex
	usage   map[hash]Usage // by DID
	dormant map[syntax.DID]bool
}

// Usage is what an author's records take.
type Usage struct {
	Rows int // tombstones included
	// Bytes counts each record's body, or what its words and links take in the index if that is more.
	Bytes int
}

// listBytes is what a word or a link takes at most.
const listBytes = 16

func (u Usage) with(e Entry, sign int) Usage {
	p := e.table.partOf(e.slot)
	return Usage{u.Rows + sign, u.Bytes + sign*max(e.Size(), listBytes*p.KeyCount(e.slot-p.base))}
}

// Usage returns what an author's records take.
func (x *Index) Usage(did syntax.DID) Usage {
	return x.ledger.usageOf(x.Snapshot().seed.hash(string(did)))
}

func (l *ledger) usageOf(author hash) Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.usage[author]
}

func (l *ledger) add(gains map[hash]Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for author, gain := range gains {
		if old := l.usage[author]; old.Rows+gain.Rows == 0 {
			delete(l.usage, author)
		} else {
			l.usage[author] = Usage{old.Rows + gain.Rows, old.Bytes + gain.Bytes}
		}
	}
}
