package index_test

import (
	"fmt"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/certified"
	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// BenchmarkLopsided reads repos that have very much of one thing.
func BenchmarkLopsided(b *testing.B) {
	const (
		size                 = 5000
		card, shelves, links = semble.Prefix + ".card", semble.Prefix + ".collection", semble.Prefix + ".collectionLink"
	)
	count := func(nsid syntax.NSID, c index.Condition) func(*index.Snapshot) {
		return func(s *index.Snapshot) {
			if page, err := Ask(b.Context(), s, index.Query{Collections: Only(nsid), Where: c}); err != nil || page.Total == 0 {
				b.Fatal(page, err)
			}
		}
	}
	var everyone []string
	for n := range size {
		everyone = append(everyone, simnet.DID(size-n))
	}
	for _, c := range []struct {
		name  string
		write func(x Direct, rkey string)
		read  func(*index.Snapshot)
	}{
		{"one card in many collections", func(x Direct, rkey string) {
			x.Put(Alder, links, rkey, Link(URIOf(Alder, card, "0"), x.Put(Alder, shelves, rkey, Shelf("OPEN"))))
		}, count(links, index.Condition{})},
		{"links by the last collaborator", func(x Direct, rkey string) {
			x.Put(Birch, links, rkey, Link(x.Put(Birch, card, rkey, URLCard("https://fern.example")), URIOf(Alder, shelves, "team")))
		}, count(links, index.Condition{})},
		{"cards", func(x Direct, rkey string) {
			x.Put(Birch, card, rkey, URLCard("https://fern.example"))
		}, count(card, index.Condition{})},
		{"lone receipts", func(x Direct, rkey string) { x.Put(Alder, Receipt, rkey, nil) }, count(Receipt, index.Condition{})},
		{"profiles under other keys", func(x Direct, rkey string) {
			x.Put(Alder, Profile, rkey, nil)
			x.Put(Alder, Organization, rkey, nil)
		}, count(Profile, Where("isOrganization", index.Equal, "false"))},
		{"a feed past other awards", func(x Direct, rkey string) {
			x.Put(Alder, Award, rkey, Object{"badge": Ref(URIOf(Alder, Definition, "prize")), "subject": Birch})
		}, func(s *index.Snapshot) {
			certified.Feed(s, certified.FeedQuery{Order: certified.BySortAt, Authors: []string{Alder}, First: 20})
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			x := NewDirect(b)
			x.Put(Alder, card, "0", URLCard("https://fern.example"))
			x.Put(Alder, shelves, "team", Shelf("CLOSED", everyone...))
			x.Put(Alder, Definition, "prize", Object{"badgeType": "award"})
			for n := range size {
				c.write(x, fmt.Sprint(n))
			}
			s := x.Snapshot()
			for b.Loop() {
				c.read(s)
			}
		})
	}
}
