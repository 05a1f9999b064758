package index

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"strings"

	"endorsed/internal/index/segment"
)

// A Bookmark finds a record again in a later snapshot of the same index. It takes 8 bytes, and keeps nothing alive.
type Bookmark segment.Key

// URIAt returns the URI of a bookmark's row, or "" if that has been dropped.
func (s *Snapshot) URIAt(b Bookmark) string {
	for t := range s.collections {
		for e := range t.posted(segment.Key(b), held) {
			return e.URI()
		}
	}
	return ""
}

// keyed is an entry with the start of its record key, which settles most comparisons without reading its row.
type keyed struct {
	start uint64
	entry Entry
}

func keyedOf(e Entry) keyed {
	var start [8]byte
	_, key := e.split()
	copy(start[:], key)
	return keyed{binary.BigEndian.Uint64(start[:]), e}
}

func (k keyed) compare(other keyed) int {
	if k.start != other.start {
		return cmp.Compare(k.start, other.start)
	}
	_, first := k.entry.split()
	_, second := other.entry.split()
	return cmp.Or(strings.Compare(first, second), ByURI(k.entry, other.entry))
}

// NextByKey picks, each once, those of some entries that come next after a URI, by record key and
// then by URI. Most keys are times of creation, and unlike sortAt no edit moves them.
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
