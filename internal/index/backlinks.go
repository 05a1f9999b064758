package index

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
)

// Backlinks are the listed records that point at a target. Counting them reads
// their one posting, so it costs by their number and not by their collection's size.
type Backlinks struct {
	Snapshot    *Snapshot
	Collections []*record.Collection
	// Target is a URI or a DID. Path says where they point at it; empty means anywhere.
	Target, Path string
	// Authors is no filter when nil, and matches nothing when empty.
	Authors []string
}

// maxPath bounds the walk through a lexicon that refers to itself.
const maxPath = 256

// Check fails for a path at which none of the collections can point.
func (b Backlinks) Check() error {
	if len(b.Path) > maxPath {
		return fmt.Errorf("path takes at most %d bytes", maxPath)
	}
	pointing := slices.ContainsFunc(b.Collections, func(c *record.Collection) bool { return b.pathIn(c) != "" })
	if b.Path != "" && !pointing {
		return fmt.Errorf("the lexicon declares no strongRef, URI or DID at path %.100q", b.Path)
	}
	return nil
}

// pathIn takes the path of a strongRef for that of its uri. It is empty if a collection cannot point there.
func (b Backlinks) pathIn(c *record.Collection) record.Path {
	if b.Path == "" {
		return record.Anywhere
	}
	written := strings.TrimPrefix(b.Path, ".")
	for _, path := range []string{written, written + ".uri"} {
		if c.Schema.PointsAt(path) {
			return record.Path(path)
		}
	}
	return ""
}

// slotsIn ends early if the meter refuses.
func (b Backlinks) slotsIn(t *Table) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		key := tokenKey(record.TokenOf(b.pathIn(t.collection), b.Target))
		listed := source{table: t, among: t.flag(shown)}
		if t.rules.Listed != "" {
			listed.also = t.flag(t.rules.Listed)
		}
		var authored *bitset.BitSet
		for i := range t.parts {
			posting := t.parts[i].Posting(key)
			rows := 1 + posting.Len()/slotsPerRow
			if b.Authors != nil && authored == nil && posting.Len() > 0 {
				authored = t.writtenBy(b.Authors)
				defer release(authored)
				rows += len(b.Authors)
			}
			if !b.Snapshot.allows(rows) {
				return
			}
			for doc := range posting.All {
				slot := t.parts[i].base + doc
				if listed.has(slot) && (authored == nil || authored.Test(uint(slot))) && !yield(slot) {
					return
				}
			}
		}
	}
}

// Count counts the records. It is too low if the meter has refused.
func (b Backlinks) Count() (count int) {
	for _, c := range b.Collections {
		for range b.slotsIn(b.Snapshot.Table(c.NSID)) {
			count++
		}
	}
	return count
}

// CountAuthors counts their distinct authors, and so visits each record.
func (b Backlinks) CountAuthors() int {
	const authorRows = 2 // the record, and its author among the others
	seen := map[hash]struct{}{}
	for _, c := range b.Collections {
		t := b.Snapshot.Table(c.NSID)
		for slot := range b.slotsIn(t) {
			if !b.Snapshot.allows(authorRows) {
				return 0
			}
			p := t.partOf(slot)
			seen[b.Snapshot.seed.hash(t.entry(p, slot-p.base).did())] = struct{}{}
		}
	}
	return len(seen)
}

// Page returns the part of them that the Order, After and First of q ask for.
func (b Backlinks) Page(ctx context.Context, q Query) (Page, error) {
	return mergePages(b.Collections, q, func(c *record.Collection) (Page, error) {
		r := &run{Table: b.Snapshot.Table(c.NSID), Query: q, ctx: ctx}
		slots := slices.Collect(b.slotsIn(r.Table))
		if slots == nil {
			return Page{}, nil
		}
		set := r.none()
		defer release(set)
		for _, slot := range slots {
			set.Set(uint(slot))
		}
		return r.page(set)
	})
}
