package index

import (
	"sync"

	"endorsed/internal/record"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A ledger has what the write path alone asks about an author. It is no part of a
// snapshot, where each commit would have to write a row for each of its authors.
type ledger struct {
	mu    sync.Mutex
	usage map[hash]Usage // by DID
}

// Usage is what an author's records take.
type Usage struct {
	Rows int // tombstones included
	// Bytes counts each record's body, or what its words and links take in the index if that is more.
	Bytes int
	// Subjects counts those that have a record.Subject, whether or not they are hidden.
	Subjects int
}

// listBytes is what a word or a link takes at most.
const listBytes = 16

func (u Usage) plus(gain Usage) Usage {
	return Usage{u.Rows + gain.Rows, u.Bytes + gain.Bytes, u.Subjects + gain.Subjects}
}

func (u Usage) with(e Entry, sign int) Usage {
	p, doc := e.place()
	gain := Usage{Rows: sign, Bytes: sign * max(p.BodySize(doc), listBytes*p.KeyCount(doc))}
	if e.table.collection.Subject != nil && e.row().link(record.Subject) != "" {
		gain.Subjects = sign
	}
	return u.plus(gain)
}

// Usage returns what an author's records take.
func (x *Index) Usage(did syntax.DID) Usage {
	return x.ledger.usageOf(x.current.Load().seed.hash(string(did)))
}

func (l *ledger) usageOf(author hash) Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.usage[author]
}

// clear and add need mu.
func (l *ledger) clear() { l.usage = map[hash]Usage{} }

func (l *ledger) add(gains map[hash]Usage) {
	for author, gain := range gains {
		if old := l.usage[author]; old.Rows+gain.Rows == 0 {
			delete(l.usage, author)
		} else {
			l.usage[author] = old.plus(gain)
		}
	}
}
