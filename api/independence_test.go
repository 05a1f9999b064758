package api_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// An audience is a request of every kind, and two subscriptions that have yet to be sent an event.
type audience struct {
	*rig
	dir        string
	probes     []probe
	subscriber *client
	resume     func()
}

func newAudience(t *testing.T) *audience {
	a := &audience{dir: t.TempDir()}
	a.rig = serveRig(t, nodetest.Join(t, testkit.StartPlain(t), node.Config{CacheDir: a.dir}), guarded)
	a.subscriber = a.connect().subscribe("1", cardEvents).subscribe("2", typedEvents)
	a.resume = a.stall(a.subscriber)
	a.probes = a.populate()
	testkit.Must(t, a.Index.Checkpoint(func(index.Checkpoint) error { return nil }))
	return a
}

// hearEvents lets the subscribers go on, and expects each to get both cards.
func (a *audience) hearEvents() {
	a.resume()
	titles := map[string][]string{}
	for range 4 {
		event := a.subscriber.afterBulk()
		id := event.Get("id").Str
		titles[id] = append(titles[id], event.Get("payload.data.recordEvents.record.content.metadata.title").Str+event.Get("payload.data.card.content.metadata.title").Str)
	}
	testkit.Equal(a.t, "titles by subscription", titles, map[string][]string{"1": {"Ferns", "Last"}, "2": {"Ferns", "Last"}})
}

func TestNoAnonymousRequestCostsACommandOrKeepsAFile(t *testing.T) {
	a := newAudience(t)
	before := a.Billed()
	for _, p := range a.probes {
		a.probeAll([]probe{p})
		testkit.Equal(t, "commands after "+p.String(), a.Billed()-before, 0)
	}
	a.hearEvents()
	testkit.Equal(t, "commands after the subscriptions", a.Billed()-before, 0)

	// Any snapshot that is still held has a file with the records that stall wrote.
	bulky := func() (names []string) {
		files, err := filepath.Glob(filepath.Join(a.dir, "*.segment"))
		testkit.Must(t, err)
		return slices.DeleteFunc(files, func(file string) bool {
			data, _ := os.ReadFile(file) // it may have gone since
			return !bytes.Contains(data, bytes.Repeat([]byte("x"), 1000))
		})
	}
	if len(bulky()) == 0 {
		t.Fatal("no file has the records")
	}
	a.Feed(simnet.Delete(second(20), didC, collections, "bulk0"), simnet.Delete(second(20), didC, collections, "bulk1"))
	for a.Index.Merge(t.Context(), index.Thoroughly) {
		continue
	}
	a.Stop() // saves the cache, whose manifest keeps files too; the server and its subscribers stay
	testkit.Eventually(t, func() error {
		if files := bulky(); len(files) > 0 {
			return fmt.Errorf("%v are still held", files)
		}
		return nil
	})
}

// freeze makes the test's Redis hang until the test ends.
func (r *rig) freeze() {
	pid, err := strconv.Atoi(r.Redis.InfoMap(r.t.Context(), "server").Item("Server", "process_id"))
	testkit.Must(r.t, err)
	testkit.Must(r.t, syscall.Kill(pid, syscall.SIGSTOP))
	r.t.Cleanup(func() {
		testkit.Must(r.t, syscall.Kill(pid, syscall.SIGCONT))
		testkit.Must(r.t, r.Redis.Do(context.Background(), "client", "unpause").Err())
	})
}

func TestEveryAnswerIsWholeWithoutRedis(t *testing.T) {
	for name, fault := range map[string]func(*rig){
		"away":    func(r *rig) { r.Redis.Kill() },
		"hanging": (*rig).freeze,
		"hanging in a commit": func(r *rig) {
			testkit.Must(r.t, r.Redis.Do(r.t.Context(), "client", "pause", 600_000, "write").Err())
			testkit.Must(r.t, r.Submit(r.t.Context(), record.Block{DID: syntax.DID(didB), Blocked: true}))
			r.Redis.AwaitBlocked(2)
			r.freeze()
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAudience(t)
			want := a.probeAll(a.probes)
			fault(a.rig)
			a.hearEvents()
			testkit.Equal(t, "answers", a.probeAll(a.probes), want)
		})
	}
}

func TestARouteThatMeetsADamagedBlockSaysToTryAgain(t *testing.T) {
	r := newRig(t, guarded)
	probes := slices.DeleteFunc(r.populate(), func(p probe) bool { return p.kind == changing })
	r.Stop() // or it would repair the index
	checkpoint := nodetest.Checkpoint(t, r.Index)
	want := r.probeAll(probes)

	refusals := make([]int, len(probes))
	for _, file := range slices.Concat(checkpoint.Files...) {
		file.Bytes()[0] ^= 1
		for i, p := range probes {
			testkit.Must(t, r.Index.Restore(checkpoint)) // so that no block has been used
			got := r.probe(p)
			switch met := r.Index.Err() != nil; {
			case !met && got.Status == p.status && got.Body == want[i]:
				continue
			case met && got.Status == http.StatusServiceUnavailable && got.Header.Get("Retry-After") != "" && got.Header.Get("ETag") == "":
			case met && got.Status == http.StatusSwitchingProtocols && strings.HasPrefix(got.Body, `{"type":"error"`) && strings.Contains(got.Body, "SERVER_BUSY"):
			case met && breaksOff(got, want[i]):
			default:
				t.Fatalf("%s gave %d %v %.1000s; damage was met: %v", p, got.Status, got.Header, got.Body, met)
			}
			refusals[i]++
		}
		file.Bytes()[0] ^= 1
	}
	for i, p := range probes {
		if p.kind == readsFiles && refusals[i] == 0 {
			t.Errorf("a weak test: %s met no damage", p)
		}
	}
}

// breaksOff reports whether a stream had sent sound events, and so its status, before it said to reconnect.
func breaksOff(got apitest.Answer, whole string) bool {
	sent, said := strings.CutSuffix(got.Body, ": the index is being loaded again; reconnect to resume\n\n")
	return said && strings.Contains(sent, "data: {") && strings.HasPrefix(whole, sent)
}
