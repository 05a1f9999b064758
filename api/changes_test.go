package api_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/api"
	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	cards       = "network.cosmik.card"
	collections = "network.cosmik.collection"
	links       = "network.cosmik.collectionLink"
	cardBody    = `{"type":"URL","content":{"url":"https://fern.example"}}`
)

// follow opens the feed, and returns a function that reads its next event.
func (r *rig) follow(query, lastID string) func() (id, data string) {
	response := r.open("GET /changes?"+query, "", "Last-Event-ID", lastID) //nolint:bodyclose // by the cleanup
	r.t.Cleanup(func() { _ = response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	return func() (id, data string) {
		r.t.Helper()
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return id, data
			}
			id = strings.TrimPrefix(lines.Text(), "id: ")
		}
		r.t.Fatalf("the feed ended: %s %v", response.Status, lines.Err())
		return "", ""
	}
}

func TestTheFeedGivesEachEffectOnceAndResumesAnywhere(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didA, cards, "before", cardBody))
	next := r.follow("collection=network.cosmik.*", "")

	edited := `{"type":"NOTE","content":{"text":"one\ndata: forged"}}`
	create := simnet.Create(second(2), didA, cards, "k", cardBody)
	r.Feed(create, create, endorsing(3, didA, "fern.example"), simnet.Update(second(4), didA, cards, "k", cardBody),
		simnet.Update(second(5), didA, cards, "k", edited), simnet.Delete(second(6), didA, cards, "unknown"))
	r.Feed(simnet.Delete(second(7), didA, cards, "k"), simnet.Delete(second(8), didA, cards, "k"), create)
	r.Feed(simnet.Create(second(9), didA, cards, "last", cardBody))

	event := func(op, rkey string, at int, body, rest string) string {
		return fmt.Sprintf(`{"op":%q,"uri":"at://%s/%s/%s","did":%[2]q,"collection":%[3]q,"rkey":%[4]q,"rev":%q,"cid":%q%s}`,
			op, didA, cards, rkey, simnet.TID(second(at)), simnet.CID([]byte(body)), rest)
	}
	want := []string{
		event("create", "k", 2, cardBody, ""), event("update", "k", 5, edited, ""),
		event("delete", "k", 7, edited, `,"removed":{"$type":"`+cards+`"},"cause":"author"`), event("create", "last", 9, cardBody, ""),
	}
	for i := range want {
		id, data := next()
		if data != want[i] {
			t.Fatalf("event %d:\n got %s\nwant %s", i, data, want[i])
		}
		if i+1 < len(want) {
			if _, resumed := r.follow("collection="+cards, id)(); resumed != want[i+1] {
				t.Fatalf("after %s:\n got %s\nwant %s", id, resumed, want[i+1])
			}
		}
	}
}

func TestTheFeedSaysWhenItCannotResume(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Store.LogBytes = 1000
	next := r.follow("", "")
	r.Feed(endorsing(0, didA, "fern.example"))
	old, _ := next()
	for i := 1; i < 6; i++ {
		r.Feed(endorsing(i, didA, "fern.example"))
		next()
	}
	// A reader that kept up has cached those commits; a new process has only the log.
	restarted := r.restart(api.Config{})
	for _, id := range []string{old, old + ".1", "999999-1"} {
		restarted.ask("GET /changes", "", "Last-Event-ID", id).Says(http.StatusGone, "no longer reaches back")
	}
	r.ask("GET /changes?after=nonsense", "").Says(http.StatusBadRequest, "nonsense")
	r.ask("GET /changes?collection=app.bsky.feed.post", "").Says(http.StatusBadRequest, "app.bsky.feed.post")
}

func TestAnEventSourceIsToldToTryAgainWhereOthersAreRefused(t *testing.T) {
	refused := func(r *rig, status int, why string) {
		t.Helper()
		r.ask("GET /changes", "").Says(status, why)
		got := r.ask("GET /changes", "", "Accept", "text/event-stream")
		got.Says(http.StatusOK, "retry: "+got.Header.Get("Retry-After")+"000\n: "+why)
		if kind := got.Header.Get("Content-Type"); kind != "text/event-stream" {
			t.Errorf("%s: the type is %q", why, kind)
		}
	}
	full := newRig(t, api.Config{})
	for range 250 {
		full.follow("", "")
	}
	refused(full, http.StatusServiceUnavailable, "the feed has no room for another reader")
	full.ask("GET /changes?after=nonsense", "", "Accept", "text/event-stream").Says(http.StatusBadRequest, "nonsense")

	limited := full.restart(api.Config{RateLimit: api.RateLimit{PerMinute: 1}})
	limited.follow("", "")
	refused(limited, http.StatusTooManyRequests, "the limit is 1 requests a minute")

	unloaded, err := node.Open(full.Store, node.Config{Catalog: nodetest.Catalog(), CacheDir: t.TempDir()})
	testkit.Must(t, err)
	refused(serveRig(t, &nodetest.Node{Node: unloaded}, api.Config{}), http.StatusServiceUnavailable, "the index is not loaded yet")
}

func TestResolve(t *testing.T) {
	r := newRig(t, api.Config{})
	at := func(collection string) string { return "at://" + didA + "/" + collection + "/k" }
	cid := simnet.CID([]byte(cardBody))
	link := fmt.Sprintf(`{"collection":{"uri":%q,"cid":%q},"card":{"uri":%q,"cid":%[2]q},"addedBy":"x","addedAt":"2026-01-01T00:00:00Z"}`, at(collections), cid, at(cards))
	r.Feed(
		simnet.Create(second(1), didA, links, "k", link), simnet.Create(second(2), didA, cards, "k", cardBody),
		simnet.Create(second(3), didA, collections, "k", `{"name":"Ferns","accessType":"CLOSED"}`),
	)
	r.ask("GET /records/resolve?uri="+at(cards)+"&cid="+cid, "").Is(`{"uri":%q,"type":"card","cid":%q,"deleted":false,"duplicate":true}`, at(cards), cid)
	r.ask("GET /records/resolve?uri="+at(links)+"&cid="+cid, "").Is(
		`{"uri":%q,"type":"collection_link","cid":%q,"deleted":false,"duplicate":false,"collectionUri":%q,"cardUri":%q}`,
		at(links), simnet.CID([]byte(link)), at(collections), at(cards))

	r.Feed(simnet.Delete(second(4), didA, collections, "k"))
	r.ask("GET /records/resolve?uri="+at(links), "").Says(http.StatusOK, `"deleted":true,"reason":"cascade"`)
	r.ask("POST /records/resolve", fmt.Sprintf(`{"records":[{"uri":%q},{"uri":%q}]}`, at(collections), at(endorsements))).Is(`{"records":[
		{"uri":%q,"type":"collection","cid":null,"deleted":true,"reason":"deleted","duplicate":false},
		{"uri":%q,"type":%q,"cid":null,"deleted":true,"reason":"never_seen","duplicate":false}]}`, at(collections), at(endorsements), endorsements)

	for uri, says := range map[string]string{
		"https://fern.example": "https://fern.example", "at://" + didA: "record key", "at://fern.example/" + cards + "/k": "DID",
		at("app.bsky.feed.post"): "app.bsky.feed.post is not indexed",
	} {
		r.ask("GET /records/resolve?uri="+url.QueryEscape(uri), "").Says(http.StatusBadRequest, says)
		r.ask("POST /records/resolve", fmt.Sprintf(`{"records":[{"uri":%q}]}`, uri)).Says(http.StatusBadRequest, says)
	}
}

func TestResolveQuotesWhateverALooserLexiconLetsIn(t *testing.T) {
	const end = `{"type":"object","properties":{"uri":{"type":"string"}}}`
	looser := `{"lexicon":1,"id":"` + links + `","defs":{"main":{"type":"record","record":{"type":"object","properties":{"collection":` + end + `,"card":` + end + `}}}}}`
	dir := testkit.Lexicons(t, looser)
	catalog := nodetest.CatalogOf(app.Choice{Lexicons: []string{dir}})
	r := serveRig(t, nodetest.Start(t, node.Config{Catalog: catalog}), api.Config{})
	ends := `"collectionUri":"a\u0007b","cardUri":"c\"d"`
	link := `{"collection":{"uri":"a\u0007b"},"card":{"uri":"c\"d"},"addedBy":"x","addedAt":"2026-01-01T00:00:00Z"}`
	r.Feed(simnet.Create(second(1), didA, links, "k", link))
	r.ask("GET /records/resolve?uri=at://"+didA+"/"+links+"/k", "").Says(http.StatusOK, ends)
}

func TestAFilteredReaderHearsHeartbeatsWhileOthersCommit(t *testing.T) {
	api.SetHeartbeat(t, 500*time.Millisecond)
	r := newRig(t, api.Config{})
	response := r.open("GET /changes?collection="+cards, "") //nolint:bodyclose // on the next line
	defer response.Body.Close()
	var ids atomic.Int64
	go func() {
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "id: ") {
				ids.Add(1)
			}
		}
	}()
	commits := 0
	testkit.Eventually(t, func() error {
		commits++
		r.Feed(endorsing(commits, didA, "fern.example"))
		if ids.Load() < 3 {
			return fmt.Errorf("%d IDs in %d commits", ids.Load(), commits)
		}
		return nil
	})
}

func TestTheLogKeepsOnlyWhatARemovalPointedAt(t *testing.T) {
	r := newRig(t, api.Config{})
	kept := fmt.Sprintf(`"collection":%s,"removedLink":%s,"removedAt":"2026-01-01T00:00:00Z"`, refTo(didB, collections, "shelf"), refTo(didA, links, "link"))
	removal := `{"why":"a secret",` + kept + `}`
	r.Feed(simnet.Create(second(1), didB, removals, "stored", removal))
	l := r.listen("", "")
	r.Feed(simnet.Delete(second(2), didB, removals, "stored"), simnet.Create(second(3), didB, removals, "brief", removal), simnet.Delete(second(4), didB, removals, "brief"))
	want := `{"$type":"` + removals + `",` + kept + `}`
	testkit.Equal(t, "removed", l.hears("delete stored author").data.Get("removed").Raw, want)
	testkit.Equal(t, "removed", l.hears("create brief", "delete brief author").data.Get("removed").Raw, want)
	if log := fmt.Sprint(r.Redis.XRange(t.Context(), "endorse:db:log", "-", "+").Val()); strings.Contains(log, "secret") || !strings.Contains(log, "removedLink") {
		t.Errorf("the log has %s", log)
	}
}

func TestThePastOfAnAccountThatIsGoneHasNoSubjectAndNoRedactedRecord(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"taken down":  func(r *rig) { r.Feed(simnet.Account(second(9), didA, "takendown")) },
		"deactivated": func(r *rig) { r.Feed(simnet.Account(second(9), didA, "deactivated")) },
		"blocked":     func(r *rig) { r.MustCommit(record.Block{DID: syntax.DID(didA), Blocked: true}) },
		"erased":      func(r *rig) { r.Feed(simnet.Account(second(9), didA, "deleted")) },
		"erased, and back": func(r *rig) {
			r.Feed(simnet.Account(second(8), didA, "deleted"))
			r.Feed(simnet.Account(second(9), didA, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, api.Config{})
			r.Feed(endorsing(1, didA, "fern.example"), endorsing(2, didA, "fern.example"), simnet.Delete(second(3), didA, endorsements, "k1"))
			lose(r)
			r.Feed(endorsing(10, didB, "moss.example"))
			for _, query := range []string{"after=0-0", "after=0-0&records=true"} {
				deletes := 0
				for l := r.listen(query, ""); l.next() != "create k10"; {
					if strings.Contains(l.data.Raw, "fern.example") || l.data.Get("removed").Exists() {
						t.Errorf("%s gives %s", query, l.data)
					}
					if l.data.Get("cause").Exists() {
						deletes++
					}
				}
				testkit.Equal(t, "deletes", deletes, 2)
			}
		})
	}
}

func TestEveryKindOfReaderHearsOfAHiddenAccountInOneShape(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didA, cards, "k", titled("one")), simnet.Create(second(2), didA, cards, "gone", cardBody))
	r.Feed(simnet.Delete(second(3), didA, cards, "gone"))
	listeners := []*listener{r.listen("", ""), r.listen("records=true", "")}
	events, typed := r.connect().subscribe("1", `subscription { recordEvents { type cause status } }`), r.connect().subscribe("1", typedEvents)
	for i, status := range []string{"deactivated", "takendown"} {
		r.Feed(simnet.Account(second(4+i), didA, status))
		for _, l := range listeners {
			testkit.Equal(t, "status", l.hears("delete k inactive").data.Get("status").Str, status)
			r.contract().validate("#/components/schemas/Change", l.data.Raw)
		}
		extensions := fmt.Sprintf(`"extensions":{"deleted":%q,"cause":"inactive","status":%q}`, cardURI("k"), status)
		events.gets("1", `{"data":{"recordEvents":{"type":"delete","cause":"inactive","status":%q}},%s}`, status, extensions)
		typed.gets("1", `{"data":{"card":null},%s}`, extensions)
	}
	r.Feed(simnet.Account(second(6), didA, ""))
	for _, l := range listeners {
		l.hears("create k")
	}
	events.gets("1", `{"data":{"recordEvents":{"type":"create","cause":null,"status":null}}}`)
	typed.getsTitle("one")
}

func TestAReaderWhoIsBehindHearsOnlyOfAnAccountsLastAbsence(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didA, cards, "old", cardBody))
	from := r.Changes().Now().String()
	for i, status := range []string{"deactivated", "", "suspended", "", "takendown", ""} {
		r.Feed(simnet.Account(second(2+i), didA, status))
	}
	r.Feed(simnet.Create(second(10), didA, cards, "young", cardBody))
	r.Feed(endorsing(11, didB, "fern.example"))
	for query, creates := range map[string][]string{"": {"create old", "create young", "create young"}, "records=true": {"create old", "create young"}} {
		l := r.listen(query, from).hears("delete old inactive")
		testkit.Equal(t, "status", l.data.Get("status").Str, "takendown")
		l.hears(creates...).hears("create k11")
	}
}

func TestTheFeedAsksAProxyNotToBuffer(t *testing.T) {
	response := newRig(t, api.Config{}).open("GET /changes", "")
	defer response.Body.Close()
	testkit.Equal(t, "X-Accel-Buffering", response.Header.Get("X-Accel-Buffering"), "no")
}
