package faults

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func endorsementBy(account int, at time.Time) []byte {
	return simnet.Create(at.UnixMicro(), simnet.DID(account), "fund.at.endorse", "k", endorsing("fern.example"))
}

func TestV2ResumesByItsSeqAfterAKill(t *testing.T) {
	r := newRig(t)
	r.stream = simnet.StartJetstreamV2(t)
	daemon := r.midStream()
	r.send(500)
	daemon.Kill()
	r.finish(r.writer())
	seq, err := strconv.Atoi(r.stream.Dials()[1].Get("cursor"))
	if err != nil || seq < 400 || seq > 1000 {
		t.Errorf("resumed at %d, %v; want a seq", seq, err)
	}
	testkit.Equal(t, "the cursor", r.storedCursor(), r.last)
}

func TestStrangersEventsOnV2CostNoCommands(t *testing.T) {
	r := newRig(t)
	r.stream = simnet.StartJetstreamV2(t)
	daemon, began := r.rested(), time.Now().Add(-time.Hour)
	r.emit(endorsementBy(1, began))
	r.agreeLive(daemon)
	r.redis.AwaitBlocked(1)
	before := r.redis.Billed()
	for i := range 3000 {
		at, did := began.Add(time.Duration(i)*time.Second).UnixMicro(), simnet.DID(100+i)
		happened := at - int64(i%5/4)*time.Hour.Microseconds() // a fifth come from slow servers
		r.emit(simnet.Arriving(at, simnet.Identity(happened, did)), simnet.Sync(at+1, did))
	}
	r.caughtUp(daemon)
	if spent := r.redis.Billed() - before; spent > 5 { // what a start may have left to do
		t.Errorf("6,000 events cost %d commands", spent)
	}
}

func TestWhatV2CannotReplayIsBackfilled(t *testing.T) {
	r, people := newEndorsers(t)
	r.stream = simnet.StartJetstreamV2(t)
	daemon := r.backfiller(people)
	r.completes(len(people.accounts), daemon)
	endorsers := func(want int) {
		r.until(strconv.Itoa(want)+" endorsers", func() bool { return r.redis.SCard(t.Context(), "endorse:dids:fern.example").Val() == int64(want) })
	}

	people.accounts[0].Delete("fund.at.endorse", "k")
	r.emit(simnet.Sync(time.Now().UnixMicro(), string(people.accounts[0].DID)))
	endorsers(len(people.accounts) - 1)

	daemon.Stop()
	people.accounts[1].Delete("fund.at.endorse", "k")
	r.stream.Expire()
	daemon = r.backfiller(people)
	endorsers(len(people.accounts) - 2)
	r.completes(len(people.accounts)-2, daemon)
	testkit.Equal(t, "gaps in the log", strings.Count(daemon.Log(), "may have a gap"), 1)
}

func TestAfterACutTheFirstHostIsTakenAgainWithItsResyncs(t *testing.T) {
	r, people := newEndorsers(t)
	v2, v1, now := simnet.StartJetstreamV2(t), r.stream, time.Now()
	first, last := simnet.Identity(now.Add(-time.Hour).UnixMicro(), simnet.DID(100)), simnet.Identity(now.UnixMicro(), simnet.DID(100))
	v2.Append(first)
	daemon := r.backfiller(people, "--jetstream-url", v2.URL)
	r.completes(len(people.accounts))

	v2.Refuse(true)
	v2.Drop()
	v1.Append(first, last)
	before := r.await(daemon, "the v1 host's events", func(h status.Health) bool { return h.Stream.Cursor == now.UnixMicro() })
	people.accounts[0].Delete("fund.at.endorse", "k")
	v2.Append(simnet.Sync(now.Add(-30*time.Minute).UnixMicro(), string(people.accounts[0].DID)), last)
	v2.Refuse(false)
	r.until("the resync", func() bool {
		return r.redis.SCard(t.Context(), "endorse:dids:fern.example").Val() == int64(len(people.accounts)-1)
	})
	testkit.Equal(t, "reconnects", r.health(daemon).Stream.Reconnects, before.Stream.Reconnects)
	testkit.Equal(t, "gaps in the log", strings.Count(daemon.Log(), "may have a gap"), 0)
}

func TestFailoverFromALaggingHostAcrossARestartLosesNothing(t *testing.T) {
	r, now := newRig(t), time.Now()
	first, missed := endorsementBy(1, now.Add(-20*time.Minute)), endorsementBy(2, now.Add(-15*time.Minute))
	daemon := r.writer()
	r.emit(simnet.Arriving(now.UnixMicro(), first))
	r.agreeLive(daemon)
	daemon.Kill()

	r.stream = simnet.StartJetstreamV2(t)
	r.emit(first, missed)
	r.agree(r.writer())
}

func TestACursorFromTheFutureLosesNothing(t *testing.T) {
	r, now := newRig(t), time.Now()
	ahead := now.Add(50 * time.Minute).UnixMicro()
	daemon := r.writer()
	r.emit(endorsementBy(1, now), simnet.Arriving(ahead, endorsementBy(2, now)))
	r.last = now.UnixMicro()
	r.agreeLive(daemon)
	daemon.Stop()
	testkit.Equal(t, "the cursor", r.storedCursor(), r.last)

	r.do(r.redis, "SET endorse:cursor "+strconv.FormatInt(ahead, 10))
	r.emit(endorsementBy(3, time.Now()))
	r.agree(r.writer())
	testkit.Equal(t, "the cursor", r.storedCursor(), r.last)
}

func TestTheOnlyHostsBadFramesShowInHealth(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	r.stream.Append(slices.Repeat([][]byte{[]byte("<html>")}, 20)...)
	r.await(daemon, "a fault", func(h status.Health) bool {
		return h.Status == "degraded" && strings.Contains(h.Stream.Fault, "cannot be decoded")
	})
	r.finish(daemon)
	testkit.Equal(t, "the fault", r.health(daemon).Stream.Fault, "")
}
