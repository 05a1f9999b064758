package semble_test

import (
	"fmt"
	"testing"

	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	. "endorsed/internal/testing/world"
)

const card, shelf, link = semble.Prefix + ".card", semble.Prefix + ".collection", semble.Prefix + ".collectionLink"

func (s *site) reason(d *Doc) index.Absence {
	s.T.Helper()
	s.Flush()
	resolved, err := s.Snapshot().Resolve(d.URI, "")
	Same(s.T, "the error", err, nil)
	served := s.List(index.Query{Collections: Only(d.NSID), Where: Where("uri", index.Equal, d.URI)})
	Same(s.T, "served", len(served) == 1, resolved.Reason == "")
	return resolved.Reason
}

func TestLinksAndNotesHangFromMarginsRecords(t *testing.T) {
	t.Parallel()
	s := newSite(t, semble.Prefix)
	page := Object{"source": "https://fern.example"}
	for nsid, fields := range map[string]Object{marginBookmark: page, marginNote: {"motivation": "bookmarking", "target": page}} {
		saved, folder := URIOf(Alder, nsid, "1"), URIOf(Alder, marginCollection, nsid)
		linked, note := s.Put(Alder, link, nsid, Link(saved, folder)), s.Put(Alder, card, nsid, Note(Ref(saved)))
		Same(t, "a note before its parent", s.reason(note), semble.Waiting)
		s.Put(Alder, nsid, "1", fields)
		Same(t, "the note", s.reason(note), "")
		Same(t, "a link before its collection", s.reason(linked), semble.Waiting)
		s.Put(Alder, marginCollection, nsid, Object{"name": "Reading"})
		Same(t, "the link", s.reason(linked), "")

		theirs := s.Put(Birch, nsid, "1", fields)
		Same(t, "a stranger's link", s.reason(s.Put(Birch, link, nsid, Link(theirs.URI, folder))), semble.NotPermitted)
		s.Remove(saved)
		Same(t, "the link of a deleted bookmark", s.reason(linked), index.Cascade)
		Same(t, "its note", s.reason(note), index.Cascade)
	}
	comment := s.Put(Alder, marginNote, "2", Object{"motivation": "commenting", "target": page})
	Same(t, "a note on a comment", s.reason(s.Put(Alder, card, "2", Note(Ref(comment.URI)))), index.Invalid)
}

func TestAnItemIsListedUntilSomeoneWhoMayRemovesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, semble.Prefix)
	folder := s.Put(Alder, shelf, "1", Shelf("OPEN")).URI
	putItem := func(key string) *Doc {
		return s.Put(Birch, marginItem, key, Object{"annotation": URIOf(Birch, marginBookmark, "1"), "collection": folder})
	}
	remove := func(did, key string) *Doc {
		return s.Put(did, link+"Removal", key, Removal(URIOf(Birch, marginItem, key), folder))
	}
	item := putItem("1")
	remove(Cedar, "1")
	Same(t, "after a stranger's removal", s.reason(item), "")
	s.Put(Alder, shelf, "1", Shelf("CLOSED", Cedar))
	Same(t, "once the stranger collaborates", s.reason(item), semble.Removed)
	s.Put(Alder, shelf, "1", Shelf("OPEN"))
	Same(t, "once that ends", s.reason(item), "")
	s.Remove(remove(Alder, "1").URI)
	Same(t, "after the owner's deleted removal", s.reason(item), semble.Removed)
	remove(Alder, "2")
	s.Flush()
	Same(t, "an item that comes after its removal", s.reason(putItem("2")), semble.Removed)
	s.Reboot()
	Same(t, "after a restart", s.reason(item), semble.Removed)
}

// With this many links a list is counted by their flags, and not by finding its members.
func TestAListCountsOnlySemblesOwnRecords(t *testing.T) {
	t.Parallel()
	const size = 20
	s := newSite(t, semble.Prefix)
	for n := range size {
		key := fmt.Sprint(n)
		ends := [][2]string{
			{s.Put(Alder, card, key, URLCard("https://fern.example")).URI, URIOf(Alder, shelf, "0")},
			{s.Put(Alder, marginBookmark, key, Object{"source": "https://fern.example"}).URI, URIOf(Alder, shelf, "0")},
			{URIOf(Alder, card, "0"), s.Put(Alder, shelf, key, Shelf("OPEN")).URI},
			{URIOf(Alder, card, "0"), s.Put(Alder, marginCollection, key, Object{"name": "Reading"}).URI},
		}
		for i, end := range ends {
			s.Put(Alder, link, fmt.Sprint(n, "-", i), Link(end[0], end[1]))
		}
	}
	s.Flush()
	for root, want := range map[string]int64{
		fmt.Sprintf("networkCosmikCard(first: 1, where: {collectionUri: {eq: %q}})", URIOf(Alder, shelf, "0")):           size,
		fmt.Sprintf("networkCosmikCollection(first: 1, where: {cardUri: {eq: %q}})", URIOf(Alder, card, "0")):            size,
		fmt.Sprintf("networkCosmikCollectionLink(first: 1, where: {collectionUri: {eq: %q}})", URIOf(Alder, shelf, "0")): 2 * size,
	} {
		Same(t, root, s.ask(root+" { totalCount }").Get("totalCount").Int(), want)
	}
}

func TestTheTextOfEachCollectionIsSearched(t *testing.T) {
	t.Parallel()
	s := newSite(t, semble.Prefix)
	const page = "https://fern.example"
	docs := []*Doc{
		s.Put(Alder, marginNote, "1", Object{"motivation": "commenting", "target": Object{"source": page}, "body": Object{"value": "Ferns"}}),
		s.Put(Alder, marginBookmark, "1", Object{"source": page, "tags": []string{"ferns"}}),
		s.Put(Alder, marginCollection, "1", Object{"name": "Ferns"}),
		s.Put(Alder, semble.Prefix+".connection", "1", Object{"source": page, "target": page, "note": "Ferns"}),
	}
	s.Flush()
	for _, d := range docs {
		Same(t, d.NSID, s.ask(rootOf(d.NSID)+`(search: "fern") { edges { node { uri } } }`).Get("edges.#.node.uri").Raw, fmt.Sprintf("[%q]", d.URI))
	}
}
