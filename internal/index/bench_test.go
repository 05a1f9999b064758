package index_test

import (
	"fmt"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

// BenchmarkLopsided reads repos that have very much of one thing.
func BenchmarkLopsided(b *testing.B) {
	const (
		size                 = 5000
		card, shelves, links = record.SemblePrefix + ".card", record.SemblePrefix + ".collection", record.SemblePrefix + ".collectionLink"
	)
	count := func(nsid syntax.NSID, c index.Condition) func(direct) {
		return func(x direct) {
			if page, err := x.Query(b.Context(), index.Query{Collection: nsid, Where: c}); err != nil || page.Total == 0 {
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
		write func(x direct, rkey string)
		read  func(direct)
	}{
		{"one card in many collections", func(x direct, rkey string) {
			x.put(alder, links, rkey, link(uriOf(alder, card, "0"), x.put(alder, shelves, rkey, shelf("OPEN"))))
		}, count(links, index.Condition{})},
		{"links by the last collaborator", func(x direct, rkey string) {
			x.put(birch, links, rkey, link(x.put(birch, card, rkey, urlCard("https://fern.example")), uriOf(alder, shelves, "team")))
		}, count(links, index.Condition{})},
		{"cards", func(x direct, rkey string) {
			x.put(birch, card, rkey, urlCard("https://fern.example"))
		}, count(card, index.Condition{})},
		{"lone receipts", func(x direct, rkey string) { x.put(alder, receipt, rkey, nil) }, count(receipt, index.Condition{})},
		{"profiles under other keys", func(x direct, rkey string) {
			x.put(alder, profile, rkey, nil)
			x.put(alder, organization, rkey, nil)
		}, count(profile, where("isOrganization", index.Equal, "false"))},
		{"a feed past other awards", func(x direct, rkey string) {
			x.put(alder, award, rkey, object{"badge": ref(uriOf(alder, definition, "prize")), "subject": birch})
		}, func(x direct) { x.Feed(index.FeedQuery{Authors: []string{alder}, First: 20}) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			x := newDirect()
			x.put(alder, card, "0", urlCard("https://fern.example"))
			x.put(alder, shelves, "team", shelf("CLOSED", everyone...))
			x.put(alder, definition, "prize", object{"badgeType": "award"})
			for n := range size {
				c.write(x, fmt.Sprint(n))
			}
			for b.Loop() {
				c.read(x)
			}
		})
	}
}
