package atfund_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/normalize"
)

type listedSubject struct {
	Subject             string
	Count, NetworkCount int
	Endorsers           []string
	Error               string
}

type subjectList struct {
	Subjects []listedSubject
	Unmerged bool
	Cursor   string
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// An endorsementModel has each key's endorsers, and the account of each verified hostname.
type endorsementModel struct {
	sets map[string][]string
	dids map[string]string
}

// rows ranks by the endorsers among some follows, or by all of them.
func (m endorsementModel) rows(follows []string, merge, amongFollows bool) (rows []listedSubject) {
	sets := map[string][]string{}
	for key, dids := range m.sets {
		if merge {
			key = cmp.Or(m.dids[strings.TrimSuffix(key, ".")], key)
		}
		sets[key] = slices.Compact(slices.Sorted(slices.Values(append(sets[key], dids...))))
	}
	for _, key := range slices.Sorted(maps.Keys(sets)) {
		among := slices.DeleteFunc(slices.Clone(sets[key]), func(did string) bool { return !slices.Contains(follows, did) })
		switch row := (listedSubject{Subject: key, Count: len(sets[key]), NetworkCount: len(among)}); {
		case !amongFollows:
			rows = append(rows, row)
		case len(among) > 0:
			row.Endorsers = among
			rows = append(rows, row)
		}
	}
	slices.SortStableFunc(rows, func(a, b listedSubject) int {
		if amongFollows {
			return b.NetworkCount - a.NetworkCount
		}
		return b.Count - a.Count
	})
	return rows
}

func TestListsAgreeWithAScanOnEveryPageAndReplica(t *testing.T) {
	r, random := apitest.Start(t, node.Config{}), rand.New(rand.NewPCG(16, 0))
	pds, model := r.Net.NewPDS(), endorsementModel{map[string][]string{}, map[string]string{}}
	var spellings []string
	for n := range 12 {
		handle := fmt.Sprintf("%c%d.test", "az"[n%2], n) // on both sides of "did:"
		steward := r.Net.NewAccount(pds, handle)
		if n < 2 {
			steward.ClaimHandle("other" + handle)
		} else {
			model.dids[handle] = string(steward.DID)
		}
		spellings = append(spellings, string(steward.DID), handle, "https://"+handle+"./", fmt.Sprintf("site%d.example", n))
	}
	const accounts, inactive, blocked = 30, 0, 1
	for batch := range 6 { // each is a segment
		var frames [][]byte
		for n := batch * 40; n < (batch+1)*40; n++ {
			author, spelling := random.IntN(accounts), spellings[random.IntN(len(spellings))]
			frames = append(frames, endorsing(n, simnet.DID(author), spelling))
			if key, _ := normalize.Subject(spelling); author != inactive && author != blocked {
				model.sets[key] = append(model.sets[key], simnet.DID(author))
			}
		}
		r.Feed(frames...)
	}
	r.Feed(simnet.Account(second(999), simnet.DID(inactive), "deactivated"))
	r.Ask("PUT /admin/blocks/"+simnet.DID(blocked), "", "Authorization", "Bearer "+apitest.AdminToken).Says(http.StatusNoContent, "")
	replicas := []*apitest.Server{r, r.Sibling(network.Config{})}

	for round := range 20 {
		viewer, follows := r.Net.NewAccount(pds, fmt.Sprintf("viewer%d.test", round)), []string{simnet.DID(inactive), simnet.DID(blocked)}
		for range random.IntN(accounts) {
			follows = append(follows, simnet.DID(random.IntN(accounts)))
		}
		for _, did := range follows {
			viewer.Put("app.bsky.graph.follow", syntax.RecordKey(did), fmt.Sprintf(`{"subject":%q}`, did))
		}
		merge, limit := round%2 == 0, 1+random.IntN(9)
		query := fmt.Sprintf("?viewer=%s&merge=%t&limit=%d&cursor=", viewer.DID, merge, limit)
		walk := func(ask func(replica *apitest.Server, cursor string) apitest.Answer) (rows []listedSubject) {
			for cursor, n := "", 0; n == 0 || cursor != ""; n++ {
				page := apitest.Decoded[subjectList](ask(replicas[n%2], cursor))
				rows, cursor = append(rows, page.Subjects...), page.Cursor
				if page.Unmerged || cursor != "" && len(page.Subjects) != limit {
					t.Fatalf("a page of %d gave %+v", limit, page)
				}
			}
			return rows
		}
		get := func(route string) []listedSubject {
			return walk(func(replica *apitest.Server, cursor string) apitest.Answer {
				return replica.Ask("GET "+route+query+cursor, "")
			})
		}
		testkit.Equal(t, "top"+query, get("/endorsements/top"), model.rows(follows, merge, false))
		testkit.Equal(t, "network"+query, get("/endorsements/network"), model.rows(follows, merge, true))
		testkit.Equal(t, "posted"+query, walk(func(replica *apitest.Server, cursor string) apitest.Answer {
			return replica.Ask("POST /endorsements/network", fmt.Sprintf(`{"follows":%s,"merge":%t,"limit":%d,"cursor":%q}`, asJSON(follows), merge, limit, cursor))
		}), model.rows(follows, merge, true))

		author := follows[len(follows)-1]
		var got, want []string
		for _, row := range model.rows([]string{author}, merge, true) {
			want = append(want, row.Subject)
		}
		for cursor, n := "", 0; n == 0 || cursor != ""; n++ {
			page := apitest.Decoded[struct {
				Count    int
				Subjects []string
				Cursor   string
			}](replicas[n%2].Ask("GET /endorsements/by"+query+url.QueryEscape(cursor)+"&did="+author, ""))
			got, cursor = append(got, page.Subjects...), page.Cursor
			testkit.Equal(t, "the count of by"+query, page.Count, len(want))
		}
		testkit.Equal(t, "by"+query, got, want)
	}
}

func TestACursorWorksOnlyWhereItCameFrom(t *testing.T) {
	r := endorsedServer(t)
	body := fmt.Sprintf(`{"follows":[%q],"limit":1}`, didA)
	cursor := apitest.Decoded[subjectList](r.Ask("POST /endorsements/network", body)).Cursor
	r.Ask("POST /endorsements/network?cursor="+cursor, body).Says(http.StatusOK, "moss.example")
	r.Ask("POST /endorsements/network?merge=true&cursor="+cursor, body).Says(http.StatusBadRequest, "the same merge")
	r.Ask("GET /endorsements/top?cursor="+cursor, "").Says(http.StatusBadRequest, "did not come from this route")
	by := "GET /endorsements/by?limit=1&did=" + didA
	r.Ask(by+"&cursor="+cursor, "").Says(http.StatusBadRequest, "did not come from this route")
	merged := cursorOf(r.Ask(by+"&merge=true", ""))
	r.Ask(by+"&cursor="+merged, "").Says(http.StatusBadRequest, "the same merge")
	for end := 1; end < len(cursor); end++ {
		r.Ask("POST /endorsements/network?cursor="+cursor[:end], body).Says(http.StatusBadRequest, "cursor")
	}
}

func TestAFailedLookUpIsNeverSilent(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	fern := r.Net.NewAccount(r.Net.NewPDS(), "fern.test")
	r.Feed(endorsing(1, didA, "fern.test"), endorsing(2, didB, string(fern.DID)), endorsing(3, didA, "moss.example"))
	body := fmt.Sprintf(`{"follows":[%q,%q],"merge":true}`, didA, didB)

	r.Net.PLC.Intercept(pdsnet.Reply("", http.StatusForbidden, "{}"))
	page := apitest.Decoded[subjectList](r.Ask("POST /endorsements/network?limit=2", body))
	if !page.Unmerged || len(page.Subjects) != 2 {
		t.Fatalf("got %+v", page)
	}
	for _, row := range page.Subjects {
		if !strings.HasPrefix(row.Error, "could not merge "+row.Subject) || row.Count != 1 {
			t.Errorf("got %+v", row)
		}
	}
	r.Ask("POST /endorsements/network?cursor="+page.Cursor, body).Says(http.StatusOK, `"endorsers":["`+didA+`"]}],"unmerged":true,`)
	r.Ask("GET /endorsements/top?merge=true", "").Says(http.StatusOK, `"unmerged":true`)
	r.Ask("GET /funding?subject=fern.test", "").Says(http.StatusBadGateway, "fern.test")
	badge := r.Ask("GET /endorsements/badge.svg?subject=fern.test&merge=true", "")
	badge.Says(http.StatusBadGateway, "could not merge")
	testkit.Equal(t, "the caching of a failed badge", badge.Header.Get("Cache-Control"), "")

	// The merged row now ranks before the cursor, so going on would miss it.
	r.Net.PLC.Intercept(nil)
	r.Sibling(network.Config{}).Ask("POST /endorsements/network?cursor="+page.Cursor, body).Says(http.StatusConflict, "start again")
}

func TestAMergeLooksUpOnlyTheMostEndorsedHostnames(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	pds := r.Net.NewPDS()
	popular, last := r.Net.NewAccount(pds, "z-popular.test"), r.Net.NewAccount(pds, "z-last.test")
	frames := [][]byte{
		endorsing(1, didA, "z-popular.test"), endorsing(2, didB, "z-popular.test"),
		endorsing(3, didA, "z-last.test"), endorsing(4, didB, string(last.DID)),
	}
	for n := range 999 {
		frames = append(frames, endorsing(5+n, didC, fmt.Sprintf("site%d.example", n)))
	}
	r.Feed(frames...)
	body := fmt.Sprintf(`{"follows":[%q,%q,%q],"merge":true,"limit":1000}`, didA, didB, didC)
	first := apitest.Decoded[subjectList](r.Ask("POST /endorsements/network", body))
	rest := apitest.Decoded[subjectList](r.Ask("POST /endorsements/network?cursor="+first.Cursor, body))
	testkit.Equal(t, "unmerged", first.Unmerged, true)
	testkit.Equal(t, "unmerged in top", apitest.Decoded[subjectList](r.Ask("GET /endorsements/top?merge=true&limit=1", "")).Unmerged, true)
	testkit.Equal(t, "rows", append(first.Subjects[:2], rest.Subjects[1:]...), []listedSubject{
		{string(popular.DID), 2, 2, []string{didA, didB}, ""},
		{string(last.DID), 1, 1, []string{didB}, fmt.Sprintf("could not merge %s: z-last.test may have a row of its own", last.DID)},
		{"z-last.test", 1, 1, []string{didA}, "could not merge z-last.test: only the 1000 most endorsed hostnames of a list are looked up"},
	})
}

func TestAPageOfLongRowsIsBoundedInBytes(t *testing.T) {
	r := apitest.Start(t, node.Config{})
	const accounts, subjects = 150, 90
	var follows []string
	var frames [][]byte
	for n := range accounts {
		follows = append(follows, fmt.Sprintf("did:web:%s%d.example", strings.Repeat("long.", 45), n))
		for subject := range subjects {
			frames = append(frames, endorsing(len(frames), follows[n], fmt.Sprintf("site%02d.example", subject)))
		}
	}
	r.Feed(frames...)
	body, seen := fmt.Sprintf(`{"follows":%s}`, asJSON(follows)), 0
	for cursor := ""; seen == 0 || cursor != ""; {
		got := r.Ask("POST /endorsements/network?cursor="+cursor, body)
		page := apitest.Decoded[subjectList](got)
		if len(got.Body) > 1<<20 || page.Cursor != "" && len(got.Body) < 900<<10 {
			t.Errorf("a page has %d bytes", len(got.Body))
		}
		for _, row := range page.Subjects {
			testkit.Equal(t, "a row", fmt.Sprint(row.Subject, len(row.Endorsers)), fmt.Sprintf("site%02d.example%d", seen, accounts))
			seen++
		}
		cursor = page.Cursor
	}
	testkit.Equal(t, "rows", seen, subjects)
}
