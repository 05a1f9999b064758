package index

import (
	"context"
	"strings"

	"endorsed/internal/record"
)

// A Footprint counts what an index holds, to show that memory returns.
type Footprint struct{ Records, OtherRows, Docs, Bytes, Flags, Authors int }

// Footprint first merges all that it can. It leaves out the marks, which stay, and the log.
func (x *Index) Footprint() Footprint {
	for x.Merge(context.Background(), Thoroughly) {
		continue
	}
	x.ledger.mu.Lock()
	defer x.ledger.mu.Unlock()
	f := Footprint{Authors: len(x.ledger.usage)}
	for _, t := range x.current.Load().tables {
		switch rows := int(t.flag(held).Count()); {
		case t.place == markTable || t.place == logTable:
			continue
		case t.collection != nil:
			f.Records += rows
		default:
			f.OtherRows += rows
		}
		f.Flags += len(t.flags)
		for _, p := range t.parts {
			f.Docs, f.Bytes = f.Docs+p.Len(), f.Bytes+len(p.Bytes())
		}
	}
	return f
}

// Logged counts the commits that an index holds.
func (x *Index) Logged() int { return int(x.current.Load().tables[logTable].flag(held).Count()) }

// MarkNames lists the marks that an index serves.
func (x *Index) MarkNames() (names []record.MetaKey) {
	s := x.acquire()
	defer s.Release()
	for e := range s.tables[markTable].Current {
		names = append(names, record.MetaKey(strings.Clone(e.doc.Name())))
	}
	return names
}
