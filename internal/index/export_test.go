package index

import (
	"context"
	"maps"
	"strings"

	"endorsed/internal/record"
)

// A Footprint counts what an index holds, to show that memory returns.
type Footprint struct{ Records, OtherRows, Docs, Bytes, Flags, Authors int }

// Footprint first merges all that it can. It leaves out the metadata, which stays, and the log.
func (x *Index) Footprint() Footprint {
	for x.Merge(context.Background(), Thoroughly) {
		continue
	}
	x.usageMu.Lock()
	defer x.usageMu.Unlock()
	f := Footprint{Authors: len(x.usage)}
	for _, t := range x.current.Load().tables {
		switch rows := int(t.rows.Flag(current).Count()); {
		case t.layout.id == metaTable || t.layout.id == logTable:
			continue
		case t.collection != nil:
			f.Records += rows
		default:
			f.OtherRows += rows
		}
		f.Flags += len(maps.Collect(t.rows.Flags()))
		for _, s := range t.rows.Segments {
			f.Docs, f.Bytes = f.Docs+s.Len(), f.Bytes+len(s.Bytes())
		}
	}
	return f
}

// Logged counts the entries of the log that an index has.
func (x *Index) Logged() int {
	return int(x.current.Load().tables[logTable].rows.Flag(current).Count())
}

// MetaKeys lists the metadata that an index serves.
func (x *Index) MetaKeys() (names []record.MetaKey) {
	s := x.acquire()
	defer s.Release()
	for e := range s.tables[metaTable].Current {
		names = append(names, record.MetaKey(strings.Clone(e.doc.Name())))
	}
	return names
}
