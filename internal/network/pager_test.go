package network

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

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
