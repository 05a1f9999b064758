package ingest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/collector"
	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
	"endorsed/store"
)

// An author sends events as the stream would, by a clock that the test moves.
type author struct {
	*nodetest.Node
	*clock
	t   *testing.T
	did syntax.DID
}

func newAuthor(t *testing.T, limits ingest.Limits) *author {
	c := new(clock)
	return &author{nodetest.Start(t, node.Config{Now: c.now, Limits: limits}), c, t, syntax.DID(a)}
}

func (x *author) other(did string) *author { return &author{x.Node, x.clock, x.t, syntax.DID(did)} }

func (x *author) tick() int64 {
	x.advance(time.Microsecond)
	return x.now().UnixMicro()
}

// write deletes if it has no body.
func (x *author) write(collection syntax.NSID, rkey, body string) record.Write {
	w := record.Write{Ref: record.NewRef(x.did, collection, syntax.RecordKey(rkey)), Rev: syntax.TID(simnet.TID(x.tick())), Body: body}
	if body != "" {
		w.CID = syntax.CID(simnet.CID([]byte(w.Rev)))
	}
	return w
}

func (x *author) endorsing(rkey, subject string) record.Write {
	return x.write(current, rkey, fmt.Sprintf(`{"subject":%q}`, subject))
}

func (x *author) status(s record.Status) record.AccountEvent {
	return record.AccountEvent{DID: x.did, Status: s, Stamp: record.Stamp{At: x.tick()}}
}

// send follows some events with their cursor.
func (x *author) send(events ...record.Change) {
	cursor := record.Progress{Meta: record.Meta{Name: record.Cursor, Value: x.tick()}, Lazy: true}
	testkit.Must(x.t, x.Writer.Offer(x.t.Context(), append(events, cursor)...))
}

// wait lets time pass, with only strangers on the stream.
func (x *author) wait(d time.Duration) {
	x.advance(d)
	x.send(record.IdentityEvent{DID: "did:web:stranger.example", Stamp: record.Stamp{At: x.tick()}})
}

func (x *author) reason(rkey string) index.Absence {
	s := x.Acquire()
	defer s.Release()
	resolved, err := s.Resolve(uri(string(x.did), rkey), "")
	testkit.Must(x.t, err)
	return resolved.Reason
}

func (x *author) limited() record.Limited { return x.Vitals().Limited }

// becomeBusy has lone commits until an event is delayed.
func (x *author) becomeBusy() {
	for i := 0; x.limited().Delayed == 0; i++ {
		if i > 2000 {
			x.t.Fatal("no event was delayed")
		}
		x.send(x.endorsing("busy", fern))
	}
}

func TestTenThousandSingleRecordsInADayAreAllTaken(t *testing.T) {
	ingest.Hurry(t)
	x := newAuthor(t, ingest.DefaultLimits)
	const records, pause = 10_000, 24 * time.Hour / 10_000
	const inAMinute = int(time.Minute/pause) + 1
	for i := range records {
		x.send(x.endorsing(fmt.Sprint("k", i), fmt.Sprint(i, ".example")))
		x.advance(pause)
		if i >= inAMinute && x.Count(fmt.Sprint(i-inAMinute, ".example")) != 1 {
			t.Fatalf("record %d has waited for over a minute", i-inAMinute)
		}
	}
	x.wait(time.Minute)
	testkit.Equal(t, "sets", x.Index.Usage(x.did).Subjects, records)
	testkit.Equal(t, "limited", x.limited(), record.Limited{})
	testkit.Equal(t, "skipped", len(x.Skipped()), 0)
	t.Logf("%d commands", x.Redis.Billed())
}

func TestADelayedEventIsShownAndHoldsTheCursorBack(t *testing.T) {
	ingest.Hurry(t)
	x := newAuthor(t, ingest.DefaultLimits)
	x.becomeBusy()
	cursor, commands := x.Vitals().Cursor, x.Redis.Calls("evalsha")
	x.send(x.endorsing("k", moss))
	x.wait(time.Second)
	testkit.Equal(t, "reason", x.reason("k"), index.Delayed)
	testkit.Equal(t, "limited", x.limited(), record.Limited{Delayed: 1})
	testkit.Equal(t, "cursor", x.Vitals().Cursor, cursor)
	testkit.Equal(t, "commits", x.Redis.Calls("evalsha"), commands)

	other := x.other(b)
	other.send(other.endorsing("k", moss))
	expectSets(t, x.Node, sets{fern: {a}, moss: {a, b}})
	testkit.Equal(t, "commits, with another's record", x.Redis.Calls("evalsha"), commands+1)
	testkit.Equal(t, "stored cursor", x.Meta(record.Cursor), x.now().UnixMicro())
	testkit.Equal(t, "limited afterwards", x.limited(), record.Limited{})

	x.send(x.endorsing("alone", fern))
	x.wait(time.Minute - 10*time.Millisecond)
	x.advance(10 * time.Millisecond)
	testkit.Eventually(t, func() error {
		if x.reason("alone") != "" {
			return errors.New("on a silent stream, the delay has no end")
		}
		return nil
	})

	x.send(x.write(current, "k", ""))
	x.Stop()
	public, err := x.Redis.Sets()
	testkit.Must(t, err)
	testkit.Equal(t, "sets after a shutdown", public, sets{fern: {a}, moss: {b}})
}

func TestNothingIsCalledDelayedOnceItsCommitHasReturned(t *testing.T) {
	ingest.Hurry(t)
	x := newAuthor(t, ingest.DefaultLimits)
	x.becomeBusy()
	x.send(x.write(current, "busy", ""))
	testkit.Must(t, x.Writer.AfterCommit(func() {
		testkit.Equal(t, "reason", x.reason("busy"), index.Deleted)
		testkit.Equal(t, "limited", x.limited(), record.Limited{})
	}))
}

func TestAnAccountThatIsCostlyToReflagRestsAndJoinsNoOtherCommit(t *testing.T) {
	const receipts = "org.hypercerts.funding.receipt"
	x := newAuthor(t, ingest.Limits{})
	receipt := func(matches string) string {
		const party = `{"$type":"app.certified.defs#did","did":"did:web:party.example"}`
		return fmt.Sprintf(`{"from":%s,"to":%[1]s,"amount":"1","currency":"EUR","createdAt":"2026-01-01T00:00:00Z"%s}`, party, matches)
	}
	hub := x.write(receipts, "hub", receipt(""))
	writes := []record.Change{hub}
	for i := range 3000 {
		writes = append(writes, x.write(receipts, fmt.Sprint("k", i), receipt(fmt.Sprintf(`,"matchingReceipt":{"uri":%q,"cid":%q}`, hub.URI, hub.CID))))
	}
	x.send(writes...)
	for edits := 0; x.limited().Delayed == 0; edits++ {
		if edits > 100 {
			t.Fatal("no edit was delayed")
		}
		hub = x.write(receipts, "hub", receipt(""))
		x.send(hub)
	}
	cursor, other := x.Meta(record.Cursor), x.other(b)
	other.send(other.endorsing("k", fern))
	expectSets(t, x.Node, sets{fern: {b}})
	testkit.Equal(t, "the edit is stored", x.Stored(hub.Ref).CID == hub.CID, false)
	testkit.Equal(t, "stored cursor", x.Meta(record.Cursor), cursor)

	x.wait(time.Minute)
	testkit.Equal(t, "the edit is stored after a minute", x.Stored(hub.Ref).CID, hub.CID)
	testkit.Equal(t, "stored cursor after a minute", x.Meta(record.Cursor), x.now().UnixMicro())
}

func TestPastItsAllowanceAnAccountCanOnlyTakeThingsAway(t *testing.T) {
	limits := ingest.Limits{Commands: 100}
	x := newAuthor(t, limits)
	var writes []record.Change
	for i := range 60 {
		writes = append(writes, x.endorsing(fmt.Sprint("k", i), fmt.Sprint(i, ".example")))
	}
	x.send(writes...)
	testkit.Equal(t, "sets", len(x.Sets()), 45)
	testkit.Equal(t, "reason", x.reason("k59"), index.OverLimit)
	testkit.Equal(t, "limited", x.limited(), record.Limited{OverAllowance: 1})
	testkit.Equal(t, "a signed request is refused", errors.Is(x.Charge(x.did), record.ErrOverAllowance), true)

	x.Stop()
	x.Node = nodetest.Join(t, x.Redis, node.Config{Now: x.now, Limits: limits})
	x.send(x.endorsing("new", fern))
	testkit.Equal(t, "a restart gives no allowance", x.reason("new"), index.OverLimit)

	testkit.Equal(t, "a listed edit is unwanted", x.Unwanted(x.endorsing("k0", fern)), true)
	testkit.Equal(t, "a listed delete is unwanted", x.Unwanted(x.write(current, "k0", "")), false)

	x.send(x.endorsing("k0", fern), x.write(current, "k1", ""))
	testkit.Equal(t, "an edit takes the old version away", x.reason("k0"), index.OverLimit)
	testkit.Equal(t, "a delete", x.reason("k1"), index.Deleted)
	testkit.Equal(t, "sets after those", len(x.Sets()), 43)
	x.send(x.status(record.Deactivated))
	expectSets(t, x.Node, sets{})

	x.advance(31 * 24 * time.Hour)
	x.send(x.status(record.Active), x.write(current, "k2", ""))
	x.MustCommit()
	testkit.Equal(t, "sets in the next month", len(x.Sets()), 42)
}

func TestPastItsAllowanceAnAccountCannotForceACommitWithAFullBatch(t *testing.T) {
	x := newAuthor(t, ingest.Limits{Commands: 10})
	x.send(x.endorsing("k1", fern), x.endorsing("k2", moss), x.endorsing("k3", fern))
	x.send(x.endorsing("k4", fern)) // which has its refusal noted
	commits := x.Redis.Calls("evalsha")
	for round := range 3 {
		flood := []record.Change{x.write(current, "k1", largeBody), x.write(current, "large", largeBody)}
		for i := range 3000 {
			flood = append(flood, x.status(record.Active), x.endorsing("k2", fern), x.endorsing(fmt.Sprint(round, "-", i), fern))
		}
		x.send(flood...)
	}
	testkit.Equal(t, "commits", x.Redis.Calls("evalsha"), commits)
	x.MustCommit()
	expectSets(t, x.Node, sets{fern: {a}})
	testkit.Equal(t, "the edited records", []index.Absence{x.reason("k1"), x.reason("k2")}, []index.Absence{index.OverLimit, index.OverLimit})
}

func TestPastItsAllowanceAnAccountCannotHaveItsRefusalNotedAgain(t *testing.T) {
	x := newAuthor(t, ingest.Limits{Commands: 10, Bytes: 1000})
	x.send(x.endorsing("k1", fern), x.endorsing("k2", moss), x.endorsing("k3", fern))
	x.send(x.endorsing("k4", fern))
	for _, status := range []record.Status{record.Deactivated, record.Deleted, record.Deactivated} {
		x.MustCommit(x.status(status))
		commits := x.Redis.Calls("evalsha")
		x.send(x.write(current, "large", largeBody))
		x.send(x.endorsing("small", fern))
		testkit.Equal(t, "commits while it is "+string(status), x.Redis.Calls("evalsha"), commits)
	}
}

func TestTheEmbeddedStoreHasNoAllowance(t *testing.T) {
	ingest.Hurry(t)
	s, err := store.OpenFile(t.TempDir())
	testkit.Must(t, err)
	c := new(clock)
	x := &author{nodetest.On(t, s, node.Config{Now: c.now, Limits: ingest.Limits{Commands: 10}}), c, t, syntax.DID(a)}
	for i := range 20 {
		x.send(x.endorsing(fmt.Sprint("k", i), fmt.Sprint(i, ".example")))
		testkit.Must(t, x.Charge(x.did))
		testkit.Equal(t, "sets", len(x.Sets()), i+1)
	}
}

// An attack is one account's hostile history.
type attack struct {
	*author
	random *rand.Rand
	keys   int
	hidden bool
	// others counts the commands of the commits that the daemon would have made anyway.
	others int
}

func (h *attack) someKey() string { return fmt.Sprint("k", h.random.IntN(h.keys+1)) }

func (h *attack) many(count int, write func() record.Write) (writes []record.Change) {
	for range count {
		writes = append(writes, write())
	}
	return writes
}

func (h *attack) join() record.Write {
	h.keys++
	return h.endorsing(fmt.Sprint("k", h.keys), fmt.Sprint(h.random.Int(), ".example"))
}

func (h *attack) flip() {
	h.hidden = !h.hidden
	h.send(h.status(map[bool]record.Status{true: record.Deactivated}[h.hidden]))
}

func (h *attack) padded(rkey string, size int) record.Write {
	return h.write(current, rkey, fmt.Sprintf(`{"subject":%q,"note":%q}`, fern, strings.Repeat("x", size)))
}

// resync stands for the backfill, which lists one more record each time.
func (h *attack) resync() {
	if before, _ := h.Actor(h.did); before.Task.Work != (record.Work{}) && before.Task.Due <= h.tick() {
		found := h.join()
		found.Backfilled = true
		h.MustCommit(found, record.Resynced{Before: before, Task: &record.Task{}})
	}
}

var largeBody = `{"subject":"fern.example"` + strings.Repeat(" ", 1_000_000) + "}"

var tactics = map[string]func(*attack){
	"a record": func(h *attack) { h.send(h.join()) },
	"a delete": func(h *attack) { h.send(h.write(current, h.someKey(), "")) },
	"an identity": func(h *attack) {
		h.send(record.IdentityEvent{DID: h.did, Handle: "b.example", Stamp: record.Stamp{At: h.tick()}})
	},
	"a signed request": func(h *attack) {
		if h.Charge(h.did) == nil {
			_, err := h.Claim(h.t.Context(), fmt.Sprint(h.tick()), time.Second)
			testkit.Must(h.t, err)
			h.MustCommit(record.Raise(record.Seen(h.did), h.tick()))
		}
	},
	"a status":     (*attack).flip,
	"many records": func(h *attack) { h.send(h.many(1500, h.join)...) },
	"many subjects": func(h *attack) {
		h.send(h.many(1500, func() record.Write { return h.endorsing(h.someKey(), fmt.Sprint(h.random.Int(), ".example")) })...)
	},
	"a large record": func(h *attack) {
		h.send(h.write(current, "large", largeBody))
		h.advance(time.Minute)
		h.send(h.write(current, "large", ""))
	},
	"long names": func(h *attack) {
		h.send(h.many(200, func() record.Write {
			return h.write(current, strings.Repeat("k", 500)+h.someKey(), fmt.Sprintf(`{"subject":"%d%s"}`, h.random.Int(), strings.Repeat(`\u0001`, 2000)))
		})...)
	},
	"growing": func(h *attack) {
		h.send(h.many(200, func() record.Write {
			rkey := fmt.Sprint("g", h.random.IntN(200))
			return h.padded(rkey, len(h.Stored(record.NewRef(h.did, current, syntax.RecordKey(rkey))).Body)+200)
		})...)
	},
}

func TestWhateverOneAccountDoesItTakesItsLimitsAndATenthOfTheMonth(t *testing.T) {
	ingest.Hurry(t)
	for seed, history := range []struct {
		steps, bytes int
		tactics      []string
	}{
		{12_000, 32 << 20, []string{"a record", "a delete", "a delete", "an identity", "a signed request", "a status"}},
		{120, 32 << 20, []string{"many records", "many subjects", "a status", "a status", "a delete"}},
		{600, 32 << 20, []string{"a large record"}},
		{60, 32 << 20, []string{"long names", "many records", "a status"}},
		{60, 1 << 20, []string{"growing", "growing", "a large record", "a delete"}},
	} {
		t.Run(strings.Join(history.tactics, ","), func(t *testing.T) {
			t.Parallel()
			limits := ingest.DefaultLimits
			limits.Bytes = history.bytes
			h := &attack{author: newAuthor(t, limits), random: rand.New(rand.NewPCG(29, uint64(seed)))}
			victim := h.other(b)
			victim.send(victim.endorsing("k", moss))
			h.MustCommit(record.Resynced{Before: record.Actor{DID: victim.did}, Identity: &record.Identity{Handle: "b.example"}})
			for step := range history.steps {
				tactics[history.tactics[h.random.IntN(len(history.tactics))]](h)
				h.wait(27 * 24 * time.Hour / time.Duration(history.steps))
				h.resync()
				if step%(history.steps/60) == 0 {
					h.checkLimits(limits)
				}
			}
			h.send(h.status(record.Deleted))
			h.checkLimits(limits)
			h.advance(record.Retention + time.Hour)
			testkit.Must(t, h.Sweep(t.Context()))
			expectSets(t, h.Node, sets{moss: {b}})

			sent, received := h.Store.Traffic()
			commands := int64(h.Redis.Billed() - h.others)
			t.Logf("%d commands and %d MB, with %v skipped", commands, (sent+received)/1e6, h.Skipped())
			if commands > status.FreeTier.Commands/10 || sent+received > status.FreeTier.Traffic/10 || len(h.Skipped()) == 0 {
				t.Error("it took too much, or never met a limit")
			}
		})
	}
}

// checkLimits follows an idle commit.
func (h *attack) checkLimits(limits ingest.Limits) {
	if h.limited().Delayed > 0 {
		h.others += 5
		h.MustCommit()
	}
	bytes, held := 0, h.Versions(h.did)
	for _, row := range held {
		bytes += row.Size
	}
	if len(held) > limits.Records || bytes > limits.Bytes {
		h.t.Fatalf("it holds %d records of %d bytes", len(held), bytes)
	}
}

func TestARecordThatIsRefusedForItsSizeShowsUntilAListingTakesAll(t *testing.T) {
	x := newAuthor(t, ingest.Limits{Bytes: 1000})
	x.send(x.endorsing("k", fern), x.write(current, "large", largeBody))
	testkit.Equal(t, "reason", x.reason("large"), index.OverLimit)
	health := status.Of(x.Node, collector.Status{}, status.Repairs{})
	testkit.Equal(t, "in /health", health.Limited, record.Limited{OverSize: 1})
	metrics, err := status.Report{Health: health}.Metrics()
	testkit.Must(t, err)
	testkit.Equal(t, "in the metrics", strings.Contains(string(metrics), `endorsed_limited_accounts{limit="size"} 1`), true)

	before, _ := x.Actor(x.did)
	x.MustCommit(record.Resynced{Before: before, Sync: &record.Sync{Rev: syntax.TID(simnet.TID(x.tick())), Digest: 1}})
	testkit.Equal(t, "after a whole listing", x.limited(), record.Limited{})
}
