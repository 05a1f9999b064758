package network

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

const notes syntax.NSID = "org.example.note"

func TestHead(t *testing.T) {
	for name, hook := range map[string]pdsnet.Hook{
		"reference":        nil,
		"no getRepoStatus": pdsnet.Reply("getRepoStatus", 501, `{"error":"MethodNotImplemented"}`),
		"no revision":      pdsnet.Reply("getRepoStatus", 200, `{}`),
	} {
		c, n, pds := setup(t)
		a := n.NewAccount(pds, "a.test")
		rev, repo := a.Put(notes, "k", `{}`).Rev, c.Repo(resolved(t, c, a))
		pds.Intercept(hook)
		for status, want := range map[string]Head{
			"": {Rev: rev}, "deactivated": {Status: "deactivated"}, "takendown": {Status: "takendown"}, "deleted": {Status: record.Inactive, Absent: true},
		} {
			a.SetStatus(status)
			if got, err := repo.Head(t.Context()); err != nil || got != want {
				t.Errorf("%s, %q: got %+v, %v", name, status, got, err)
			}
		}
		pds.Intercept(pdsnet.Reply("", 200, `{"rev":"zzz"}`))
		_, err := repo.Head(t.Context())
		wantError(t, err, "no valid revision")
	}
}

func TestRecordsListsLargeAndOddRecords(t *testing.T) {
	c, n, pds := setup(t)
	a, want := n.NewAccount(pds, "a.test"), map[string]string{}
	for i := range 230 {
		want[strconv.Itoa(i)] = `{}`
	}
	want["large"] = `{"text":"` + strings.Repeat("x", pageBody) + `"}`
	want["twice"], want["surrogate"], want["bytes"] = `{"a":1,"a":2}`, `{"a":"\ud800"}`, "{\"a\":\"\xff\"}"
	for rkey, body := range want {
		a.Put(notes, syntax.RecordKey(rkey), body)
	}
	for write, err := range c.Repo(resolved(t, c, a)).Records(t.Context(), notes) {
		if err != nil || write.Body != want[string(write.RKey())] {
			t.Fatalf("%s: got %.40q, %v", write.URI, write.Body, err)
		}
		delete(want, string(write.RKey()))
	}
	if len(want) > 0 {
		t.Errorf("%d records were not listed", len(want))
	}
}

// endless lists new records for ever, size at a time.
func endless(size int) pdsnet.Hook {
	return func(w http.ResponseWriter, r *http.Request) bool {
		query := r.URL.Query()
		from, _ := strconv.Atoi(query.Get("cursor"))
		entries := make([]string, size)
		for i := range entries {
			entries[i] = fmt.Sprintf(`{"uri":"at://%s/%s/%d","cid":"bafyreiaaaa","value":{"subject":"did:plc:%[3]d"}}`, query.Get("repo"), query.Get("collection"), from+i)
		}
		fmt.Fprintf(w, `{"cursor":"%d","records":[%s]}`, from+size, strings.Join(entries, ","))
		return true
	}
}

func TestAnEndlessListingEnds(t *testing.T) {
	t.Parallel()
	c, n, pds := setup(t)
	pds.Intercept(endless(1))
	var last error
	for _, last = range c.Repo(resolved(t, c, n.NewAccount(pds, "a.test"))).Records(t.Context(), notes) { //nolint:revive // only the end matters
	}
	wantError(t, last, "in over 5000 pages")
}

func TestFollows(t *testing.T) {
	c, n, pds := setup(t)
	a := n.NewAccount(pds, "a.test")
	for i, subject := range []string{`"did:plc:b"`, `"did:plc:a"`, `"did:plc:b"`, `"b.test"`, `42`} {
		a.Put("app.bsky.graph.follow", syntax.RecordKey(strconv.Itoa(i)), `{"subject":`+subject+`}`)
	}
	n.FreezeSlingshot()
	home := n.NewPDS()
	a.MoveTo(home)
	for _, id := range []syntax.AtIdentifier{"a.test", a.DID.AtIdentifier()} {
		if got, err := c.Follows(t.Context(), id); err != nil || !slices.Equal(got, []syntax.DID{"did:plc:a", "did:plc:b"}) {
			t.Errorf("%s: got %q, %v", id, got, err)
		}
	}
	if got := home.Requests("listRecords"); got != 2 {
		t.Errorf("made %d requests, want those of one listing", got)
	}
}

func TestFollowsAreCapped(t *testing.T) {
	t.Parallel()
	c, n, pds := setup(t)
	pds.Intercept(endless(pageSize))
	if got, err := c.Follows(t.Context(), n.NewAccount(pds, "a.test").DID.AtIdentifier()); err != nil || len(got) != MaxFollows {
		t.Errorf("got %d follows, %v", len(got), err)
	}
}

func TestAuthors(t *testing.T) {
	c, n, pds := setup(t)
	const authors = 2001
	for i := range authors {
		n.NewAccount(pds, fmt.Sprintf("a%d.test", i)).Put(notes, "k", `{}`)
	}
	n.NewAccount(pds, "silent.test")
	if got, err := c.Authors(t.Context(), notes); err != nil || len(got) != authors {
		t.Errorf("got %d authors, %v", len(got), err)
	}
	n.Relay.Intercept(pdsnet.Reply("", 200, `{"repos":[{"did":"junk"},{"did":"did:plc:a"}],"cursor":"same"}`))
	got, err := c.Authors(t.Context(), notes)
	wantError(t, err, "repeats a cursor")
	if !slices.Equal(slices.Compact(got), []syntax.DID{"did:plc:a"}) {
		t.Errorf("got %q", got)
	}
	n.Relay.Intercept(pdsnet.Reply("", 200, `{}`))
	_, err = c.Authors(t.Context(), notes)
	wantError(t, err, "without a list of repos")
	wantError(t, c.ProbeRelay(t.Context()), "without a list of repos")
}

func TestLargePagesTakeTurnsAndSmallOnesDoNot(t *testing.T) {
	c, n, pds := setup(t)
	large, small := n.NewAccount(pds, "large.test"), n.NewAccount(pds, "small.test")
	large.Put(notes, "k", `{"text":"`+strings.Repeat("x", usualBody)+`"}`)
	small.Put(notes, "k", `{}`)
	// open leaves a listing in the middle of its first page.
	open := func(ctx context.Context, repo Repo) (stop func(), err error) {
		next, stop := iter.Pull2(repo.Records(ctx, notes))
		t.Cleanup(stop)
		_, err, _ = next()
		return stop, err
	}
	largeRepo := c.Repo(resolved(t, c, large))
	var stop func()
	for range largePagesBytes / pageBody {
		var err error
		stop, err = open(t.Context(), largeRepo)
		testkit.Must(t, err)
	}
	impatient, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := open(impatient, largeRepo); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("one more large page gave %v", err)
	}
	_, err := open(t.Context(), c.Repo(resolved(t, c, small)))
	testkit.Must(t, err)
	stop()
	_, err = open(t.Context(), largeRepo)
	testkit.Must(t, err)
}

func TestAListingEndsWhenItsCursorDoes(t *testing.T) {
	c, n, pds := setup(t)
	a := n.NewAccount(pds, "a.test")
	entry := func(rkey string) string {
		return fmt.Sprintf(`{"uri":"at://%s/%s/%s","cid":"bafyreiaaaa","value":{}}`, a.DID, notes, rkey)
	}
	pages := map[string]string{
		"":  `{"records":[` + entry("1") + `],"cursor":"a"}`,
		"a": `{"records":[],"cursor":"b"}`,
		"b": `{"records":[` + strings.Join([]string{entry("2"), entry("3"), entry("4"), entry("5")}, ",") + `]}`,
	}
	pds.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return pdsnet.Reply("listRecords", 200, pages[r.URL.Query().Get("cursor")])(w, r)
	})
	listed := 0
	for _, err := range c.Repo(resolved(t, c, a)).Records(t.Context(), notes) {
		testkit.Must(t, err)
		listed++
	}
	testkit.Equal(t, "records", listed, 5)

	n.Relay.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		page := map[string]string{"": `{"repos":[],"cursor":"a"}`, "a": `{"repos":[{"did":"did:plc:a"}]}`}
		return pdsnet.Reply("", 200, page[r.URL.Query().Get("cursor")])(w, r)
	})
	authors, err := c.Authors(t.Context(), notes)
	testkit.Must(t, err)
	testkit.Equal(t, "authors", authors, []syntax.DID{"did:plc:a"})
}
