//go:build bridge

package recipes_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

// A reader is redis.ts, with one version of @upstash/redis.
type reader struct {
	*program
	rest *rest
}

func (s *site) eachReader(test func(*testing.T, reader)) {
	for version := range builds {
		s.t.Run(version, func(t *testing.T) {
			rest := startREST(t, s.redis.Addr)
			test(t, reader{startProgram(t, version, "redis", "UPSTASH_REDIS_REST_URL="+rest.url, "UPSTASH_REDIS_REST_TOKEN="+restToken), rest})
		})
	}
}

// paid checks what the calls since the last check have cost.
func (r reader) paid(commands, requests int64) {
	r.t.Helper()
	testkit.Equal(r.t, "commands and requests", []int64{r.rest.commands.Swap(0), r.rest.requests.Swap(0)}, []int64{commands, requests})
}

func (r reader) lists(want []string, name string, args ...any) {
	r.t.Helper()
	testkit.Equal(r.t, name, slices.Sorted(slices.Values(call[[]string](r.program, name, args...))), slices.Sorted(slices.Values(want)))
}

func (s *site) query(text string, data any) {
	s.t.Helper()
	body, err := json.Marshal(map[string]string{"query": text})
	testkit.Must(s.t, err)
	reply := struct{ Data, Errors any }{Data: data}
	testkit.Must(s.t, s.daemon.Post("/graphql", string(body), &reply))
	testkit.Equal(s.t, "the query's errors", reply.Errors, nil)
}

func TestTheKeysAreTrustedOnceCompleteAndWhileTheCursorIsRecent(t *testing.T) {
	s := newSite(t)
	s.account("one.test", "fern.test")
	release := s.hold(s.pds, func(*http.Request) bool { return true })
	trusted := func(want bool) {
		t.Helper()
		s.eachReader(func(t *testing.T, r reader) {
			testkit.Equal(t, "trusted", call[bool](r.program, "trusted"), want)
			r.paid(1, 1)
		})
	}
	s.serve()
	s.publish(endorsing(s.account("two.test"), "fern.test"))
	testkit.Equal(t, "whether there is a cursor", s.redis.Exists(t.Context(), "endorse:cursor").Val(), 1)
	trusted(false)
	release()
	s.awaitComplete()
	trusted(true)
	s.daemon.Stop()
	trusted(true)
	testkit.Must(t, s.redis.Set(t.Context(), "endorse:cursor", time.Now().Add(-11*time.Minute).UnixMicro(), 0).Err())
	trusted(false)
	testkit.Must(t, s.redis.Del(t.Context(), "endorse:cursor").Err())
	trusted(false)
}

func TestEndorsementsAreReadWhileTheDaemonIsDown(t *testing.T) {
	s := newSite(t)
	one, two := s.account("one.test", "Fern.test", "123", "true", "null"), s.account("two.test", "fern.test")
	idle, stranger := s.account("idle.test"), s.account("stranger.test", "fern.test", "moss.test")
	s.serve("--apps=atfund")
	s.awaitComplete()
	s.daemon.Stop()
	follows, subjects := dids(one, two, two, idle), []string{"fern.test", "123", "true", "null"}
	s.eachReader(func(t *testing.T, r reader) {
		testkit.Equal(t, "the count", call[int](r.program, "countEndorsers", "fern.test"), 3)
		r.paid(1, 1)
		r.lists(dids(one, two, stranger), "endorsers", "fern.test")
		r.paid(1, 1)
		r.lists(subjects, "endorsedBy", one.DID)
		r.paid(1, 1)
		r.lists(subjects, "endorsedByAny", follows)
		r.paid(1, 1)
		testkit.Equal(t, "the follows' endorsements", call[endorsers](r.program, "endorsersAmong", follows),
			endorsers{"fern.test": dids(one, two), "123": dids(one), "true": dids(one), "null": dids(one)})
		r.paid(3, 1)

		r.lists(nil, "endorsedByAny", []string{})
		testkit.Equal(t, "those of no follows", call[endorsers](r.program, "endorsersAmong", []string{}), nil)
		r.paid(0, 0)
		r.lists(nil, "endorsers", "nobody.test")
	})
}

func named(account *pdsnet.Account, name string) *pdsnet.Account {
	account.Put("app.certified.actor.profile", "self", fmt.Sprintf(`{"displayName":%q,"createdAt":"2026-01-01T00:00:00Z"}`, name))
	return account
}

type actor = map[string]*string

const actorFields = "did handle pds displayName description avatarCid bannerCid"

func TestAnActorIsItsProfileWhateverItsNameLooksLike(t *testing.T) {
	s := newSite(t)
	names := map[string]string{}
	for n, name := range []string{"123", "true", "null", "1e3", `{"a":1}`, `"quoted"`, "[1]", "OK", "羊歯 🌿"} {
		names[string(named(s.account(fmt.Sprintf("person%d.test", n)), name).DID)] = name
	}
	full := s.account("full.test", "fern.test")
	s.serve()
	s.awaitComplete()
	image := fmt.Sprintf(`{"$type":"blob","ref":{"$link":%q},"mimeType":"image/png","size":1}`, simnet.CID(nil))
	s.publish(full.Put("app.bsky.actor.profile", "self", `{"displayName":"0","description":"false","avatar":`+image+`,"banner":`+image+`}`))
	names[string(full.DID)] = "0"

	unknown := simnet.DID(5000)
	asked, want := []string{unknown}, map[string]actor{unknown: {}}
	for field := range strings.FieldsSeq(actorFields) {
		want[unknown][field] = nil
	}
	want[unknown]["did"] = &unknown
	for did, name := range names {
		var data struct{ ActorProfile actor }
		s.query(fmt.Sprintf(`{ actorProfile(did: %q) { %s } }`, did, actorFields), &data)
		testkit.Equal(t, "the name", data.ActorProfile["displayName"], &name)
		asked, want[did] = append(asked, did), data.ActorProfile
	}
	s.eachReader(func(t *testing.T, r reader) {
		testkit.Equal(t, "the actors", call[map[string]actor](r.program, "actors", asked), want)
		r.paid(int64(len(asked)), 1)
	})
}

// The manual's warning rests on this.
func TestTheClientChangesRepliesUnlessItIsToldNotTo(t *testing.T) {
	s := newSite(t)
	one := named(s.account("one.test", "true"), "123")
	s.serve()
	s.awaitComplete()
	s.eachReader(func(t *testing.T, r reader) {
		testkit.Equal(t, "the parsed replies", call[any](r.program, "parsedReplies", one.DID),
			parse(t, fmt.Sprintf(`[1, [true], {"handle":"one.test","pds":%q,"displayName":123}]`, s.pds.URL)))
		plain := call[[]any](r.program, "plainReplies", one.DID)
		testkit.Equal(t, "the plain replies", plain[:2], []any{"1", []any{"true"}})
		if hash, flat := plain[2].([]any); !flat || len(hash) != 6 || !slices.Contains(hash, "123") {
			t.Errorf("the hash is %#v, and not a flat list of strings", plain[2])
		}
	})
}

const activity = "org.hypercerts.claim.activity"

func working(account *pdsnet.Account, rkey string, at time.Time) (commit pdsnet.Commit, uri string) {
	commit = account.Put(activity, syntax.RecordKey(rkey), fmt.Sprintf(`{"title":"Work","shortDescription":"Done","createdAt":%q}`, at.Format(time.RFC3339Nano)))
	return commit, fmt.Sprintf("at://%s/%s/%s", account.DID, activity, rkey)
}

func TestTheFeedIsThatOfFollowerEvents(t *testing.T) {
	s := newSite(t)
	one, two, idle := named(s.account("one.test"), "123"), s.account("two.test"), s.account("idle.test")
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for n := range 30 {
		at := start.Add(time.Duration(n) * time.Hour)
		working(one, fmt.Sprint("k", n), at)
		working(two, fmt.Sprint("k", n), at.Add(time.Duration(2*(n%2)-1)*time.Microsecond))
	}
	later := start.Add(100 * time.Hour)
	folded, uri := working(one, "folded", later)
	one.Put("org.hypercerts.collection", "project", fmt.Sprintf(`{"title":"Project","items":[{"itemIdentifier":{"uri":%q,"cid":%q}}],"createdAt":%q}`,
		uri, folded.CID, later.Format(time.RFC3339)))
	working(s.account("stranger.test"), "k", later)
	s.serve()
	s.awaitComplete()

	type event struct {
		ID         string    `json:"id"`
		Kind       string    `json:"kind"`
		SubjectURI string    `json:"subjectUri"`
		SortAt     time.Time `json:"sortAt"`
		Actor      actor     `json:"actor"`
	}
	var data struct {
		FollowerEvents struct{ Edges []struct{ Node event } }
	}
	s.query(fmt.Sprintf(`{ followerEvents(authors: [%q, %q], first: 50) { edges { node { id kind subjectUri sortAt actor { %s } } } } }`,
		one.DID, two.DID, actorFields), &data)
	var want []event
	for _, edge := range data.FollowerEvents.Edges {
		edge.Node.SortAt = edge.Node.SortAt.Truncate(time.Millisecond)
		want = append(want, edge.Node)
	}
	testkit.Equal(t, "the events and the first one's kind", []any{len(want), want[0].Kind}, []any{50, "project.created_with_cert"})
	s.daemon.Stop()
	s.eachReader(func(t *testing.T, r reader) {
		authors := dids(one, two, two, idle)
		testkit.Equal(t, "a page", call[[]event](r.program, "feed", authors), want[:20])
		r.paid(3+2, 2)
		testkit.Equal(t, "a long page", call[[]event](r.program, "feed", authors, 50), want)
		r.paid(3+2, 2)
		testkit.Equal(t, "the feed of nobody", call[[]event](r.program, "feed", []string{}), nil)
		r.paid(0, 0)
	})
}

func TestLabelsAreFoundOnRecordsAndAccounts(t *testing.T) {
	s := newSite(t)
	one := s.account("one.test")
	_, draft := working(one, "draft", time.Now())
	_, negated := working(one, "negated", time.Now())
	_, other := working(one, "other", time.Now())
	labeler := simnet.StartLabeler(t, simnet.DID(99))
	s.PLC.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, labeler.DID) && json.NewEncoder(w).Encode(labeler.Document()) == nil
	})
	labeler.Emit(simnet.Label{URI: draft, Val: "draft"}, simnet.Label{URI: string(one.DID), Val: "draft"},
		simnet.Label{URI: negated, Val: "draft"}, simnet.Label{URI: other, Val: "standard"})
	labeler.Emit(simnet.Label{URI: negated, Val: "draft", Neg: true, CTS: "2026-01-02T00:00:00Z"})
	s.serve("--labeler=" + labeler.DID)
	s.awaitComplete()
	s.eachReader(func(_ *testing.T, r reader) {
		r.lists([]string{draft, string(one.DID)}, "labelled", "draft", []string{other, draft, negated, string(one.DID)})
		r.paid(1, 1)
		r.lists(nil, "labelled", "draft", []string{})
		r.paid(0, 0)
		r.lists(nil, "labelled", "unused", []string{draft})
	})
}

func TestARefusalIsNoEmptyAnswer(t *testing.T) {
	s := newSite(t)
	did := simnet.DID(0)
	testkit.Must(t, s.redis.MSet(t.Context(), "endorse:by:"+did, "no set", "endorse:feed:"+did, "no set").Err())
	s.eachReader(func(t *testing.T, r reader) {
		for _, name := range []string{"endorsedByAny", "endorsersAmong", "feed"} {
			if result, thrown := r.try(name, []string{simnet.DID(1), did}); !strings.Contains(thrown, "WRONGTYPE") {
				t.Errorf("%s gave %s and threw %q", name, result, thrown)
			}
		}
	})
}
