package segment

import (
	"runtime"
	"slices"
)

// A lookup is three or four reads, each of which waits for memory. The functions here
// make those reads for many lookups side by side, in loops short enough for the
// processor to overlap the waits. They change nothing but the speed of what follows.

const (
	warmKeys  = 128
	cacheLine = 64
)

// Warm prepares the lookups of some keys, as far as the start of each list or lone doc.
func (s *Segment) Warm(keys []Key) {
	if s.Keys() == 0 {
		return
	}
	var sum byte
	for chunk := range slices.Chunk(keys, warmKeys) {
		for _, key := range chunk {
			sum += s.dictionary[min(offsetAt(s.directory, 2*int(key>>s.shift)), s.Keys()-1)*entryBytes]
		}
		docs, lists := make([]uint32, 0, warmKeys), make([]uint32, 0, warmKeys)
		for _, key := range chunk {
			if !s.MayHave(key) {
				continue
			}
			place, _ := s.search(key.ofPosting())
			if reference := s.referenceAt(min(place, s.Keys()-1)); reference&inline != 0 {
				docs = append(docs, reference&^inline)
			} else {
				lists = append(lists, reference)
			}
		}
		for _, doc := range docs {
			sum += s.Doc(doc).touch()
		}
		for _, start := range lists {
			sum += s.body[start] + s.body[min(int(start)+cacheLine, len(s.body)-1)]
		}
	}
	runtime.KeepAlive(sum)
}

// touch reads the first lines of a doc.
func (d Doc) touch() byte {
	last := len(d) - 1
	return d[0] + d[min(cacheLine, last)] + d[min(2*cacheLine, last)] + d[min(3*cacheLine, last)] + d[min(4*cacheLine, last)]
}

// WarmDocs prepares the reading of the docs of some items.
func WarmDocs[T any](items []T, doc func(T) Doc) {
	var sum byte
	for _, item := range items {
		sum += doc(item).touch()
	}
	runtime.KeepAlive(sum)
}
