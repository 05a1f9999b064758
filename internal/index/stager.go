package index

import (
	"slices"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// staged is a new segment, with the hash of each doc's URI or ID.
type staged struct {
	*segment.Segment
	hashes []hash
}

// A stager makes one.
type stager struct {
	segment.Builder
	// table has only a layout. A snapshot's would keep merged segments in memory while more rows are awaited.
	table  *Table
	seed   seed
	hashes []hash
	value  []byte // room to encode a row
}

func newStager(t *Table) *stager {
	s := t.spare.Swap(nil)
	if s == nil {
		s = &stager{table: &Table{layout: t.layout}, seed: t.snapshot.seed}
	}
	return s
}

// stage makes a segment of some rows of its table, and ends the use of s.
func (s *stager) stage(puts []*Put) staged {
	if s.table.collection != nil {
		sortByKey(puts)
	}
	for _, put := range puts {
		switch row := put.Row.(type) {
		case record.Record:
			s.addRecord(row, &put.Facts)
		case record.Actor:
			s.addActor(row, true)
		case record.Label:
			s.addLabel(row)
		case record.Meta:
			s.addMark(row)
		}
	}
	return s.finish()
}

// add begins the doc of a row. Its entry has no slot, and lasts until the next.
func (s *stager) add(id, name string, value []byte, body string) Entry {
	doc, h := s.Add(name, value, body), s.seed.hash(id)
	s.table.stagedBody = body
	s.Post(h.in(names))
	s.hashes, s.value = append(s.hashes, h), value[:0]
	return Entry{table: s.table, doc: doc}
}

// finish ends the use of s.
func (s *stager) finish() (done staged) {
	const largestSpare = 1 << 20
	size := s.Size()
	if len(s.hashes) > 0 {
		done = staged{s.Finish(), slices.Clone(s.hashes)}
	}
	s.hashes, s.table.stagedBody = s.hashes[:0], ""
	if size <= largestSpare {
		s.table.spare.Store(s)
	}
	return done
}

func (s *stager) addRecord(r record.Record, facts *record.Facts) {
	if s.table.place == dormantTable {
		s.addDormant(r)
		return
	}
	r.SortAt = s.table.collection.SortAt(r, facts.CreatedAt != 0)
	e := s.add(r.URI, nameOf(r.Ref), appendRow(s.value, r, facts), r.Body)
	author := s.seed.hash(string(r.DID()))
	s.Post(author.in(authors))
	s.postLinks(facts.Links)
	if r.Deleted() || needed(s.table.collection, facts) != nil {
		s.Place(perishable, r.IndexedAt)
	}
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
		timeline.Post(e, func(owner string, at int64) { s.Place(s.seed.hash(owner).in(in), at) })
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
		if text, ok := values.Short(column); ok && len(text) <= record.ShortValue {
			s.Post(s.seed.hash(lowerASCII(text)).in(foldedSpace(column)))
		}
	}
}
