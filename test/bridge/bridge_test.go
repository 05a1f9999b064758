//go:build bridge

package bridge_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const all = 1_000_000

func TestParentsComeFirstInASnapshotAndThenLive(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig) {
		oldLink, oldCard, oldCollection := r.create(link, "old"), r.create(card, "old"), r.store(collection, "old")
		w := r.start(options{}).allow(all)
		w.handles(oldCard, oldCollection, oldLink)

		r.create(card, "unwanted")
		newLink, newCard, newCollection := r.store(link, "new"), r.store(card, "new"), r.store(collection, "new")
		r.stream.Append(simnet.Delete(r.clock+1, author, card, "old"))
		w.handles(oldCard, oldCollection, oldLink, newCard, newCollection, newLink, "delete old author")

		testkit.Must(t, w.input.Close())
		testkit.Equal(t, "the worker's end", w.end(), "<nil>") // nothing keeps a stopped bridge's process alive
	})
}

func TestAPauseDeletesNothingAndATakedownDoes(t *testing.T) {
	eachClient(t, func(_ *testing.T, r *rig) {
		status := func(status string) {
			r.clock++
			r.stream.Append(simnet.Account(r.clock, author, status))
		}
		hide := func(as string) {
			status(as)
			r.await("the card to be hidden", func() bool { return !r.serves(card, "a") })
		}
		a := r.store(card, "a")
		w := r.start(options{}).allow(all)
		w.handles(a)
		hide("deactivated")
		status("")
		w.handles(a, a)
		hide("suspended")
		status("takendown")
		w.handles(a, a, "delete a inactive")
		status("deleted")
		w.handles(a, a, "delete a inactive", "delete a account")
	})
}

func TestWhatWasOnlyQueuedComesAgainAfterARestart(t *testing.T) {
	eachClient(t, func(_ *testing.T, r *rig) {
		a, b, c := r.create(card, "a"), r.create(card, "b"), r.store(card, "c")
		first := r.start(options{})
		first.printed("queued", 3)
		first.allow(1).awaitSave(a)
		first.kill()

		r.daemon.Stop()
		second := r.start(options{Place: first.place()}).allow(2)
		r.serve()
		d := r.store(card, "d")
		second.printed("queued", 3)
		second.handles(b, c)
		second.awaitSave(c)
		second.kill()

		r.start(options{Place: second.place()}).allow(all).handles(d)
	})
}

func TestAFailedSaveReachesTheHandler(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig) {
		a, b := r.create(card, "a"), r.create(card, "unsaved")
		r.store(card, "z")
		w := r.start(options{})
		w.printed("queued", 3)
		testkit.Equal(t, "the worker's end", w.allow(all).end(), "exit status 1")
		w.handles(a, b)
		r.start(options{Place: w.place()}).allow(1).handles(b)
	})
}

func TestAFilteredReaderKeepsItsPlaceAcrossAReconnect(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig) {
		a := r.store(card, "a")
		w := r.start(options{}).allow(all)
		w.awaitSave(a)
		r.store(unread, "1")
		w.await("a heartbeat's place", func() bool { return w.place() == r.head() })

		r.daemon.Stop()
		place := w.place()
		r.serve()
		b := r.store(card, "b")
		w.handles(a, b)
		// A daemon that is still loading has the client ask again.
		testkit.Equal(t, "the requests", slices.Compact(w.lines("request")), []string{"200 snapshot", "200 " + place})
	})
}

// head returns the place at which a reader would start now.
func (r *rig) head() string {
	response, err := http.Get(r.daemon.URL + "/changes")
	testkit.Must(r.t, err)
	defer response.Body.Close()
	var retry int
	var place string
	_, err = fmt.Fscanf(response.Body, "retry: %d\nid: %s\n", &retry, &place)
	testkit.Must(r.t, err)
	return place
}

func TestAPlaceThatTheLogLacksLeadsToASnapshot(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig) {
		a := r.store(card, "a")
		w := r.start(options{Place: "1-1"}).allow(all)
		w.handles(a)
		testkit.Equal(t, "the requests", w.lines("request"), []string{"410 1-1", "200 snapshot"})
	})
}

// The real binary ends a stream with too-old only after 16 MiB of commits, so a proxy says it.
func TestAGatewayErrorIsRetriedAndTooOldLeadsToASnapshot(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig) {
		a := r.store(card, "a")
		head := r.head()
		daemon, err := url.Parse(r.daemon.URL)
		testkit.Must(t, err)
		var requests atomic.Int32
		proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
			switch requests.Add(1) {
			case 1:
				out.WriteHeader(http.StatusBadGateway)
			case 2:
				out.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(out, "event: too-old\ndata: {}\n\n")
			default:
				httputil.NewSingleHostReverseProxy(daemon).ServeHTTP(out, request)
			}
		}))
		t.Cleanup(proxy.Close)
		w := r.start(options{Daemon: proxy.URL, Place: head}).allow(all)
		w.handles(a)
		testkit.Equal(t, "the requests", w.lines("request"), []string{"502 " + head, "200 " + head, "200 snapshot"})
	})
}

func TestASnapshotDoesNotPileUpBehindASlowHandler(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig) {
		const cards, leastSize, most = 200, 300, 20
		var want []string
		for n := range cards - 1 {
			want = append(want, r.create(card, fmt.Sprintf("%03d", n)))
		}
		want = append(want, r.store(card, "last"))
		w := r.start(options{MaxQueued: most * leastSize})
		w.printed("queued", most/2)
		w.allow(all).handles(want...)
		for _, line := range w.lines("queued") {
			if length, _ := strconv.Atoi(line); length > most {
				t.Fatalf("the queue grew to %d changes", length)
			}
		}
		requests := w.lines("request")
		restarts := slices.ContainsFunc(requests[1:], func(line string) bool { return strings.HasSuffix(line, "snapshot") })
		if len(requests) < 2 || restarts {
			t.Errorf("the snapshot was not resumed: %q", requests)
		}
	})
}
