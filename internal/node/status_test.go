package node_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/base/skip"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

// hang suspends the test's Redis, whose connections stay open, until the returned function is called.
func hang(t *testing.T, redis *testkit.Redis) (resume func()) {
	pid, err := strconv.Atoi(redis.InfoMap(t.Context(), "server").Item("Server", "process_id"))
	testkit.Must(t, err)
	testkit.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { testkit.Must(t, syscall.Kill(pid, syscall.SIGCONT)) }
}

func stateOf(n *nodetest.Node) func() []string {
	return func() []string {
		status := n.Status()
		return []string{status.State, status.Reason}
	}
}

// noteOf returns the first two sentences of a node's note.
func noteOf(n *nodetest.Node) func() string {
	return func() string {
		note, _, _ := strings.Cut(n.Status().Note, " Blocks, and")
		return note
	}
}

const (
	repairing = " Answers may lack records until a backfill has read every repo again."
	repaired  = " A backfill has since read the repos again."
)

func TestTheStatusSaysThatRedisHangs(t *testing.T) {
	t.Parallel()
	for name, cursor := range map[string]int64{"idle": 5, "with a write that waits": 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := nodetest.Start(t, node.Config{})
			n.MustCommit(cursorAt(5))
			resume := hang(t, n.Redis)
			testkit.Must(t, n.Submit(t.Context(), cursorAt(cursor)))
			await(t, "the state", stateOf(n), []string{"waiting", "Redis does not answer; check that it is running and can be reached"})
			resume()
			await(t, "the state", stateOf(n), []string{"ok", ""})
			await(t, "the cursor", func() int64 { return n.Meta(record.Cursor) }, cursor)
			testkit.Equal(t, "reloads", n.Status().Reloads, 0)
		})
	}
}

func TestWatchingForAHangIsNotBilled(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, node.Config{})
	billed, counted, pings := n.Billed(), n.Status().Commands, n.Redis.Calls("ping")
	await(t, "two pings", func() bool { return n.Redis.Calls("ping") >= pings+2 }, true)
	testkit.Equal(t, "commands billed", n.Redis.Billed(), billed)
	testkit.Equal(t, "commands counted", n.Status().Commands, counted)
}

func TestTheStatusSaysWhatToDoAboutAFullRedis(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.MustCommit(cursorAt(5))
	testkit.Must(t, n.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	testkit.Must(t, n.Submit(t.Context(), cursorAt(10)))
	await(t, "the state", stateOf(n), []string{"waiting", "Redis is full; block the accounts that filled it, or raise its maxmemory or its plan's size"})
	testkit.Must(t, n.Redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
}

func TestANoteTellsOfALossUntilItIsRepairedAndADayOld(t *testing.T) {
	for want, lose := range map[string]func(*testing.T, *nodetest.Node){
		"Redis came back empty.": func(_ *testing.T, n *nodetest.Node) { crash(n.Redis) },
		"Redis went back to older data.": func(t *testing.T, n *nodetest.Node) {
			testkit.Must(t, n.Redis.Save(t.Context()).Err())
			n.Feed(endorse(c, fern))
			crash(n.Redis)
		},
		"Redis lost rows.": func(t *testing.T, n *nodetest.Node) {
			testkit.Must(t, n.Redis.Del(t.Context(), rowOf(b)).Err())
			nodetest.Join(t, n.Redis, leader(app.Choice{})).Stop()
		},
	} {
		t.Run(want, func(t *testing.T) {
			var elapsed atomic.Int64
			config := leader(app.Choice{})
			config.Now = func() time.Time { return time.Now().Add(time.Duration(elapsed.Load())) }
			n := completeStore(t, config)
			testkit.Equal(t, "the note before", noteOf(n)(), "")
			lose(t, n)
			await(t, "the note", noteOf(n), want+repairing)
			await(t, "the state", stateOf(n), []string{"ok", ""})
			await(t, "whether it is desynced", func() bool { return n.Vitals().Desynced }, false)

			n.Stop()
			n = nodetest.Join(t, n.Redis, config)
			elapsed.Store(int64(25 * time.Hour))
			testkit.Equal(t, "the note after a restart and a day", noteOf(n)(), want+repairing)
			elapsed.Store(0)
			readAll(n)
			n.Repair()
			testkit.Equal(t, "the note after the repair", noteOf(n)(), want+repaired)
			elapsed.Store(int64(25 * time.Hour))
			testkit.Equal(t, "the note a day later", noteOf(n)(), "")
		})
	}
}

func TestOnlyTheStoreThatACacheWasMadeFromCanHaveComeBackEmpty(t *testing.T) {
	for storeID, want := range map[string]bool{"the same": true, "another": false} {
		config := leader(app.Choice{})
		config.CacheDir, config.StoreID = t.TempDir(), "the same"
		first := nodetest.Start(t, config)
		first.Feed(endorse(a, fern))
		first.Stop()
		config.StoreID = storeID
		note := nodetest.Start(t, config).Status().Note
		testkit.Equal(t, "a note on "+storeID+" store", strings.HasPrefix(note, "Redis came back empty."), want)
	}
}

func TestHousekeepingFindsThatAnIdleStoreWasEmptied(t *testing.T) {
	config := leader(app.Choice{})
	last := completeStore(t, config)
	last.Stop()
	config.IdleSave, config.CacheDir = time.Second, t.TempDir()
	s, err := store.OpenRedis(last.Redis.URL, store.DefaultPrefix)
	testkit.Must(t, err)
	defer s.Close()
	n, err := node.Open(s, config)
	testkit.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // only ends a hung test
	defer cancel()
	testkit.Must(t, n.Run(ctx, func(ctx context.Context) error {
		if n.Status().Reloads > 0 {
			return nil
		}
		last.Redis.AwaitBlocked(1)
		testkit.Must(t, last.Redis.FlushAll(ctx).Err())
		return n.Housekeep(ctx)
	}))
	testkit.Equal(t, "the note", strings.HasPrefix(n.Status().Note, "Redis came back empty."), true)
}

func TestASkippedRecordIsNoExampleOnceItIsHidden(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	ref := record.NewRef(syntax.DID(a), "fund.at.endorse", "3mbdzln7ds222")
	n.MustCommit(record.Write{Ref: ref, Rev: "3mbdzln7ds222", CID: "bafyinvalid", Body: "{}"})
	testkit.Equal(t, "the examples", n.SkippedExamples()["invalid_record"], []skip.Example{{URI: ref.URI}})
	n.MustCommit(record.Block{DID: ref.DID(), Blocked: true})
	testkit.Equal(t, "the examples after a block", len(n.SkippedExamples()["invalid_record"]), 0)
}

func TestANodeIsLoadingUntilItRuns(t *testing.T) {
	n := open(t, testkit.StartRedis(t).URL)
	testkit.Equal(t, "readiness", n.Vitals().Ready, false)
	testkit.Equal(t, "status", n.Status(), node.StoreStatus{State: "loading", Head: "0-0"})
}

func TestVitalsGiveTheHeadTheLagAndTheSkips(t *testing.T) {
	n := nodetest.Start(t, node.Config{Now: clockAt(time.Minute)})
	n.Feed(endorse(a, fern), []byte("not a frame"))
	n.MustCommit(cursorAt(start))
	vitals := n.Vitals()
	testkit.Equal(t, "readiness", vitals.Ready, true)
	testkit.Equal(t, "state", n.Status().State, "ok")
	testkit.Equal(t, "head", n.Status().Head, n.Redis.Get(t.Context(), "endorse:db:head").Val())
	testkit.Equal(t, "cursor", vitals.Cursor, start)
	testkit.Equal(t, "lag", vitals.Now.Sub(time.UnixMicro(vitals.Cursor)), time.Minute)
	testkit.Equal(t, "malformed frames", n.Skipped()["malformed_frame"], 1)
	if month := n.Status().CommandsThisMonth; month == 0 || month > n.Status().Commands {
		t.Errorf("%d commands this month, of %d", month, n.Status().Commands)
	}
	if s := n.Status(); s.BytesThisMonth == 0 || s.BytesThisMonth > s.BytesSent+s.BytesReceived || s.SizeBytes == 0 {
		t.Errorf("the bytes are %+v", s)
	}
}

func TestANodeSaysWhyItWaitsUntilItRecovers(t *testing.T) {
	n := nodetest.Start(t, node.Config{})
	n.MustCommit(cursorAt(5))
	state := func() string { return n.Status().State }
	expectWaiting := func(reason string) {
		t.Helper()
		await(t, "whether the reason is "+reason, func() bool { return strings.Contains(n.Status().Reason, reason) }, true)
		testkit.Equal(t, "state", state(), "waiting")
		testkit.Equal(t, "whether it says since when", n.Status().Since.IsZero(), false)
		testkit.Equal(t, "readiness", n.Vitals().Ready, true)
	}

	// Only the writer notices a full Redis.
	testkit.Must(t, n.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	testkit.Must(t, n.Submit(t.Context(), cursorAt(10)))
	expectWaiting("Redis is full")
	testkit.Must(t, n.Redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
	await(t, "state with room", state, "ok")
	testkit.Equal(t, "cursor", n.Meta(record.Cursor), 10)

	// With nothing to write, only the reader notices one that is away.
	n.Redis.Stop()
	expectWaiting("Redis is away")
	n.Redis.Start()
	await(t, "state after the restart", state, "ok")
	testkit.Equal(t, "reloads", n.Status().Reloads, 0)
}
