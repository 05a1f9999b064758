package index

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// The order by key is that of record keys, and then of URIs. Most keys are times of creation, and unlike sortAt
// no edit moves them. Each segment of a collection has its docs in this order, whatever order they came
// in. So a walk through all records reads each file from start to end, and recent records share their pages.

// A Bookmark finds a record again in a later snapshot of the same index. It takes 8 bytes, and keeps nothing alive.
type Bookmark segment.Key

// At returns a bookmark's entry, unless its row has been dropped.
func (s *Snapshot) At(b Bookmark) Entry {
	for t := range s.collections {
		for e := range t.posted(segment.Key(b), held) {
			return e
		}
	}
	return Entry{}
}

// keyed is an entry with its record key at hand.
type keyed struct {
	rkey  string
	entry Entry
}

func keyedOf(e Entry) keyed { return keyed{rkeyOf(e.doc), e} }

func rkeyOf(doc segment.Doc) string {
	name := doc.Name()
	return name[strings.LastIndexByte(name, '/')+1:]
}

func (k keyed) compare(other keyed) int {
	if order := strings.Compare(k.rkey, other.rkey); order != 0 {
		return order
	}
	return ByURI(k.entry, other.entry)
}

func compareDocs(a, b segment.Doc) int {
	if order := strings.Compare(rkeyOf(a), rkeyOf(b)); order != 0 {
		return order
	}
	return strings.Compare(a.Name(), b.Name())
}

// sortByKey keeps the order of the versions of one record.
func sortByKey(puts []*Put) {
	type item struct {
		rkey, uri string
		place     int
		put       *Put
	}
	items := make([]item, len(puts))
	for i, put := range puts {
		ref := put.Row.(record.Record).Ref
		items[i] = item{string(ref.RKey()), ref.URI, i, put}
	}
	slices.SortFunc(items, func(a, b item) int {
		if order := strings.Compare(a.rkey, b.rkey); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(a.uri, b.uri), a.place-b.place)
	})
	for i := range items {
		puts[i] = items[i].put
	}
}

// ByKey yields the held entries of some collections that come after a URI. It reads only as far as it is asked to.
func (s *Snapshot) ByKey(collections []*record.Collection, after string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var next []keyed // of each part, the first last
		push := func(t *Table, p *part, from uint32) {
			if slot, found := t.flag(held).NextSet(uint(from)); found && uint32(slot) < p.end() {
				k := keyedOf(t.entry(p, uint32(slot)-p.base))
				place, _ := slices.BinarySearchFunc(next, k, func(a, b keyed) int { return b.compare(a) })
				next = slices.Insert(next, place, k)
			}
		}
		floor := keyedOf(standIn(after))
		for _, c := range collections {
			t := s.Table(c.NSID)
			for i := range t.parts {
				p := &t.parts[i]
				passed := sort.Search(p.Len(), func(doc int) bool { return after == "" || keyedOf(t.entry(p, uint32(doc))).compare(floor) > 0 })
				push(t, p, p.base+uint32(passed))
			}
		}
		for len(next) > 0 {
			e := next[len(next)-1].entry
			if !yield(e) {
				return
			}
			next = next[:len(next)-1]
			push(e.table, e.table.partOf(e.slot), e.slot+1)
		}
	}
}

// NextByKey picks, each once, those of some entries that come next after a URI.
func NextByKey(entries iter.Seq[Entry], after string, most int) (next []Bookmark, last bool) {
	floor := keyedOf(standIn(after))
	var lowest []keyed
	var ceiling keyed
	trim := func() {
		slices.SortFunc(lowest, keyed.compare)
		lowest = slices.Compact(lowest)
		if len(lowest) > most {
			lowest, ceiling = lowest[:most], lowest[most]
		}
	}
	for e := range entries {
		k := keyedOf(e)
		if after != "" && k.compare(floor) <= 0 || ceiling.entry.Exists() && k.compare(ceiling) >= 0 {
			continue
		}
		lowest = append(lowest, k)
		if len(lowest) == 2*most {
			trim()
		}
	}
	trim()
	next = make([]Bookmark, len(lowest))
	for i, k := range lowest {
		next[i] = Bookmark(k.entry.table.key(names, k.entry.URI()))
	}
	return next, !ceiling.entry.Exists()
}
