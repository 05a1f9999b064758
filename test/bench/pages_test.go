package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// A pageKind is some first pages of 20, no two alike.
type pageKind struct {
	name  string
	pages []call
}

func pageKinds() []pageKind {
	newest := func(root, fields string) call {
		return graphQL(fmt.Sprintf("{ %s(first: 20) { %s edges { cursor node { uri cid did %s } } } }", root, counted, fields), vars{})
	}
	var authors, subjects, searches, feeds []call
	rng := rand.New(rand.NewPCG(seed, 0))
	for i, word := range searchWords {
		did := simnet.Actor(seed, 5*i) // busy enough to fill a page
		authors = append(authors, graphQL(nested, vars{"authors": []string{did}}))
		subjects = append(subjects, graphQL(awards, vars{"did": did}))
		searches = append(searches, graphQL(nested, vars{"search": word}))
		feeds = append(feeds, withAuthors(feed, 200)(rng))
	}
	return []pageKind{
		{"newest", []call{
			graphQL(nested, vars{}), graphQL(links, vars{}), graphQL(receipts, vars{}),
			newest("networkCosmikCard", "content { ... on NetworkCosmikCardUrlContent { url metadata { title } } }"),
			newest("appCertifiedBadgeAward", "note badge { uri cid }"),
		}},
		{"an author's activities", authors},
		{"a subject's awards", subjects},
		{"a search", searches},
		{"a feed of 200 authors", feeds},
	}
}

// askOnce reports the disk read for each page. It leaves out empty ones, which prove nothing.
func (r *rig) askOnce(pages []call) string {
	c := dial(r.b, r.host())
	defer c.close()
	var kB, times []float64
	var edges int64
	for _, page := range pages {
		before := r.diskRead()
		took, err := c.timed(request(r.host(), page.path, "", page.body))
		testkit.Must(r.b, err)
		if found := gjson.GetBytes(c.body.Bytes(), "data.*.edges.#").Int(); found > 0 {
			kB, times, edges = append(kB, (r.diskRead()-before)/1e3), append(times, ms(took)), edges+found
		}
	}
	if len(kB) == 0 {
		r.b.Fatalf("every page is empty, such as %.300s", c.body.Bytes())
	}
	return fmt.Sprintf("%d pages, %d edges; a page reads: median %.0f KB, worst %.0f KB, the first %.0f KB; takes: median %.1f ms, worst %.1f ms",
		len(kB), edges, median(kB), slices.Max(kB), kB[0], median(times), slices.Max(times))
}
