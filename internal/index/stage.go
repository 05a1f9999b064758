package index

import (
	"slices"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// A Batch is some rows, laid out as a segment for each table and not yet in the index.
type Batch struct {
	segments []staged // by the table's place
	dormant  []record.Key
}

// Len counts the rows.
func (b *Batch) Len() (rows int) {
	for _, s := range b.segments {
		rows += len(s.hashes)
	}
	return rows
}

// staged is a new segment, with the hash of each doc's URI or ID.
type staged struct {
	*segment.Segment
	hashes []hash
}

// A stager makes one.
type stager struct {
	segment.Builder
	table  *Table
	seed   seed
	hashes []hash
	value  []byte // room to encode a row
}

func newStager(t *Table) *stager {
	s := t.spare.Swap(nil)
	if s == nil {
		s = new(stager)
	}
	s.table, s.seed = t, t.snapshot.seed
	return s
}

// add begins the doc of a row. Its entry has no slot.
func (s *stager) add(id, name string, value []byte) Entry {
	doc, h := s.Add(name, value), s.seed.hash(id)
	s.Post(h.in(names))
	s.hashes, s.value = append(s.hashes, h), value[:0]
	return Entry{table: s.table, doc: doc}
}

// finish ends the use of s, which may be nil.
func (s *stager) finish() (done staged) {
	if s == nil {
		return done
	}
	const largestSpare = 1 << 20
	size, spare := s.Size(), &s.table.spare
	if len(s.hashes) > 0 {
		done = staged{s.Finish(), slices.Clone(s.hashes)}
	}
	s.table, s.hashes = nil, s.hashes[:0]
	if size <= largestSpare {
		spare.Store(s)
	}
	return done
}

// A Staging gathers rows into a Batch, which is the part of applying them that needs no lock.
// Of two rows with one key, the later wins.
type Staging struct {
	index   *Index
	stagers []*stager // by the table's place
	dormant []record.Key
}

// Staging returns one with no rows.
func (x *Index) Staging() *Staging {
	return &Staging{index: x, stagers: make([]*stager, len(x.Snapshot().tables))}
}

// Stage makes a batch of some rows.
func (x *Index) Stage(puts []Put) *Batch {
	staging := x.Staging()
	for i := range puts {
		staging.add(&puts[i])
	}
	return staging.Finish()
}

// AddStored takes rows whose facts are still to be read.
func (s *Staging) AddStored(rows []record.Row) {
	for _, row := range rows {
		put := s.index.Prepare(row)
		s.add(&put)
	}
	// While more rows are awaited, a table's snapshot would keep merged segments in memory.
	for _, stager := range s.stagers {
		if stager != nil {
			stager.table = nil
		}
	}
}

func (s *Staging) to(place int) *stager {
	if s.stagers[place] == nil {
		s.stagers[place] = newStager(&s.index.Snapshot().tables[place])
	}
	if s.stagers[place].table == nil {
		s.stagers[place].table = &s.index.Snapshot().tables[place]
	}
	return s.stagers[place]
}

func (s *Staging) add(put *Put) {
	switch row := put.Row.(type) {
	case record.Record:
		if place, indexed := s.index.Catalog.places[row.Collection()]; indexed {
			s.to(firstCollection+place).addRecord(row, put.Facts)
		} else {
			s.dormant = append(s.dormant, row.Key())
		}
	case record.Actor:
		s.to(actorTable).addActor(row, true)
	case record.Label:
		if !s.index.Catalog.IsDormant(row.Key()) {
			s.to(labelTable).addLabel(row)
		}
	case record.Mark:
		s.to(markTable).addMark(row)
	}
}

// Size is about the bytes that s holds.
func (s *Staging) Size() (size int) {
	for _, stager := range s.stagers {
		if stager != nil {
			size += stager.Size()
		}
	}
	return size
}

// Finish leaves s with no rows.
func (s *Staging) Finish() *Batch {
	batch := &Batch{dormant: s.dormant}
	for place, stager := range s.stagers {
		if stager != nil {
			stager = s.to(place)
		}
		batch.segments = append(batch.segments, stager.finish())
	}
	clear(s.stagers)
	s.dormant = nil
	return batch
}

func (s *stager) addRecord(r record.Record, facts record.Facts) {
	r.SortAt = s.table.collection.SortAt(r, facts.CreatedAt != 0)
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
	for _, token := range facts.Tokens {
		s.Post(tokenKey(token))
	}
	s.postFolded(facts.Values)
	s.placeInOrders(e)
	for _, timeline := range s.table.rules.Timelines {
		in := s.seed.space(timeline.Name)
		timeline.Place(e, func(owner string, at int64) { s.Place(s.seed.hash(owner).in(in), at) })
	}
}

func (s *stager) postLinks(links []record.Link) {
	for run := range byPath(links) {
		in := s.seed.space(string(run[0].Path))
		for _, link := range run {
			if link.Path == record.Word {
				s.postWord(link.Target)
			} else {
				s.Post(s.seed.hash(link.Target).in(in))
			}
		}
	}
}

func (s *stager) postWord(word string) {
	key, _ := wordRange(word)
	s.Post(key)
}

// postFolded lets the short texts at the top be looked up in any case.
func (s *stager) postFolded(values record.Values) {
	for _, column := range s.table.textColumns {
		if text, present := values.Get(column); present && len(text) <= record.ShortValue {
			s.Post(s.seed.hash(lowerASCII(text)).in(foldedSpace(column)))
		}
	}
}
