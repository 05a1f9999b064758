package index

import (
	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// A Batch is some rows, laid out as a segment for each table and not yet in the index.
type Batch struct {
	segments []staged // by the table's place
	dormant  []record.Key
}

// staged is a new segment, with the hash of each doc's URI or ID.
type staged struct {
	*segment.Segment
	hashes []hash
}

// A stager makes one.
type stager struct {
	*segment.Builder
	table  *Table
	seed   seed
	hashes []hash
	value  []byte // room to encode a row
}

func newStager(t *Table) *stager { return &stager{table: t, seed: t.snapshot.seed} }

// add begins the doc of a row. Its entry has no slot.
func (s *stager) add(id, name string, value []byte) Entry {
	if s.Builder == nil {
		s.Builder = segment.NewBuilder()
	}
	doc, h := s.Add(name, value), s.seed.hash(id)
	s.Post(h.in(names))
	s.hashes, s.value = append(s.hashes, h), value[:0]
	return Entry{table: s.table, doc: doc}
}

func (s *stager) finish() staged {
	if s == nil || s.Builder == nil {
		return staged{}
	}
	return staged{s.Finish(), s.hashes}
}

// Stage does the part of applying rows that needs no lock. Of two with one key, the later wins.
func (x *Index) Stage(puts []Put) *Batch {
	s := x.Snapshot()
	batch, stagers := new(Batch), make([]*stager, len(s.tables))
	to := func(place int) *stager {
		if stagers[place] == nil {
			stagers[place] = newStager(&s.tables[place])
		}
		return stagers[place]
	}
	for i := range puts {
		switch row := puts[i].Row.(type) {
		case record.Record:
			if t := s.Table(row.Collection()); t != noTable {
				to(t.place).addRecord(row, puts[i].Facts)
			} else {
				batch.dormant = append(batch.dormant, row.Key())
			}
		case record.Actor:
			to(actorTable).addActor(row, true)
		case record.Label:
			if !x.Catalog.IsDormant(row.Key()) {
				to(labelTable).addLabel(row)
			}
		case record.Mark:
			to(markTable).addMark(row)
		}
	}
	for _, stager := range stagers {
		batch.segments = append(batch.segments, stager.finish())
	}
	return batch
}

func (s *stager) addRecord(r record.Record, facts record.Facts) {
	e := s.add(r.URI, nameOf(r.Ref), appendRow(s.value, r, facts))
	author := s.seed.hash(string(r.DID()))
	s.Post(author.in(authors))
	s.postLinks(facts.Links)
	if !e.conforms() {
		return
	}
	if r.RKey() == record.Self {
		s.Post(author.in(selves))
	}
	for _, term := range facts.Terms {
		s.Post(hash(term).in(names))
	}
	s.postColumns(facts.Values)
	s.placeInOrders(e)
	for _, timeline := range s.table.rules.Timelines {
		in := s.seed.space(timeline.Name)
		timeline.Place(e, func(owner string, at int64) { s.Place(s.seed.hash(owner).in(in), at) })
	}
}

func (s *stager) postLinks(links []record.Link) {
	var in space
	for i, link := range links {
		if link.Path == record.Word {
			s.postWord(link.Target)
			continue
		}
		if i == 0 || link.Path != links[i-1].Path {
			in = s.seed.space(string(link.Path))
		}
		s.Post(s.seed.hash(link.Target).in(in))
	}
}

func (s *stager) postWord(word string) {
	key, _ := wordRange(word)
	s.Post(key)
}

// shortValue is the longest text in a column that is looked up, and not scanned for.
// Kinds and states are short; a longer value is seldom asked for whole.
const shortValue = 20

func (s *stager) postColumns(values record.Values) {
	for _, column := range s.table.textColumns {
		if text, present := values.Get(column); present && len(text) <= shortValue {
			s.Post(s.seed.hash(text).in(columnSpace(column, false)))
			s.Post(s.seed.hash(lowerASCII(text)).in(columnSpace(column, true)))
		}
	}
}
