package api_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/api"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	removals  = "network.cosmik.collectionLinkRemoval"
	shelfBody = `{"name":"Ferns","accessType":"OPEN"}`
)

func refTo(did, collection, rkey string) string {
	return fmt.Sprintf(`{"uri":"at://%s/%s/%s","cid":%q}`, did, collection, rkey, simnet.CID(nil))
}

// linking puts a card of A's in B's collection.
func linking(n int, rkey, card string) []byte {
	body := fmt.Sprintf(`{"card":%s,"collection":%s,"addedBy":%q,"addedAt":"2026-01-01T00:00:00Z"}`, refTo(didA, cards, card), refTo(didB, collections, "shelf"), didA)
	return simnet.Create(second(n), didA, links, rkey, body)
}

// A listener reads the feed as the strictest EventSource does: an event without data is lost, with its ID.
type listener struct {
	t     testing.TB
	lines *bufio.Scanner
	id    string
	data  gjson.Result
}

func (r *rig) listen(query, lastID string) *listener {
	response := r.open("GET /changes?"+query, "", "Last-Event-ID", lastID) //nolint:bodyclose // by the cleanup
	r.t.Cleanup(func() { _ = response.Body.Close() })
	testkit.Equal(r.t, "status", response.StatusCode, http.StatusOK)
	l := &listener{t: r.t, lines: bufio.NewScanner(response.Body)}
	return l.hears("place")
}

// next returns an event's name, or else its op, record key and cause.
func (l *listener) next() string {
	l.t.Helper()
	for fields := map[string]string{}; l.lines.Scan(); {
		name, value, _ := strings.Cut(l.lines.Text(), ":")
		fields[name] = strings.TrimPrefix(value, " ")
		if name != "" {
			continue
		}
		if data, has := fields["data"]; has {
			l.id, l.data = fields["id"], gjson.Parse(data)
			return strings.TrimSpace(fields["event"] + " " + l.data.Get("op").Str + " " + l.data.Get("rkey").Str + " " + l.data.Get("cause").Str)
		}
		clear(fields)
	}
	l.t.Fatalf("the feed ended: %v", l.lines.Err())
	return ""
}

func (l *listener) hears(events ...string) *listener {
	l.t.Helper()
	for _, want := range events {
		testkit.Equal(l.t, "the event after "+l.id, l.next(), want)
	}
	return l
}

func TestWithRecordsParentsComeFirstAndThePlainFeedKeepsItsOrder(t *testing.T) {
	r := newRig(t, api.Config{})
	plain, ordered := r.listen("", ""), r.listen("records=true", "")
	note := fmt.Sprintf(`{"type":"NOTE","content":{"text":"one\ndata: forged"},"parentCard":%s}`, refTo(didA, cards, "card"))
	r.Feed(linking(1, "link", "card"), simnet.Create(second(2), didA, cards, "a-note", note))
	r.Feed(simnet.Create(second(3), didA, cards, "card", cardBody))
	ordered.hears("create card", "create a-note")
	testkit.Equal(t, "the record", ordered.data.Get("record").Raw, note)
	r.contract().validate("#/components/schemas/Change", ordered.data.Raw)
	r.Feed(simnet.Create(second(4), didB, collections, "shelf", shelfBody))
	afterShelf := ordered.hears("create shelf").id
	ordered.hears("create link")
	r.restart(api.Config{}).listen("records=true", afterShelf).hears("create link")

	r.Feed(simnet.Delete(second(5), didA, links, "link"))
	ordered.hears("delete link author")
	for _, want := range []string{"create link", "create a-note", "create card", "create shelf", "delete link author"} {
		if plain.hears(want).data.Get("record").Exists() {
			t.Errorf("the plain feed has %s", plain.data)
		}
	}
}

func TestAReaderWhoIsBehindGetsOnlyCurrentVersions(t *testing.T) {
	r := newRig(t, api.Config{})
	named := func(name string) string { return fmt.Sprintf(`{"name":%q,"accessType":"OPEN"}`, name) }
	for i, name := range []string{"first", "second", "third"} {
		r.Feed(simnet.Update(second(i), didA, collections, "shelf", named(name)), simnet.Update(second(i), didA, collections, "gone", named(name)))
	}
	r.Feed(simnet.Delete(second(4), didA, collections, "gone"), simnet.Create(second(5), didA, cards, "broken", `{"type":7}`))
	l := r.listen("records=true", "0-0")
	for _, want := range []string{"create shelf", "update shelf"} {
		got := l.hears(want).data
		testkit.Equal(t, "the record", got.Get("record").Raw, named("third"))
		testkit.Equal(t, "its CID", got.Get("cid").Str, simnet.CID([]byte(named("third"))))
	}
	l.hears("delete gone author", "create broken")
}

func TestAnInitialSyncResumesAfterAnyEventAndGoesOnLive(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(
		linking(1, "link", "card"), linking(2, "waiting", "later"), endorsing(3, didA, "fern.example"),
		simnet.Create(second(4), didB, collections, "shelf", shelfBody), simnet.Create(second(5), didA, cards, "card", cardBody),
		simnet.Create(second(6), didA, cards, "deleted", cardBody), simnet.Delete(second(7), didA, cards, "deleted"),
	)
	const query = "after=snapshot&collection=network.cosmik.*"
	l := r.listen(query, "")
	want := []string{"create card", "create shelf", "create link", "snapshot-end", "create later", "create waiting"}
	ids := []string{l.id}
	r.Feed(simnet.Create(second(8), didA, cards, "later", cardBody))
	for _, event := range want {
		ids = append(ids, l.hears(event).id)
	}
	restarted := r.restart(api.Config{})
	for i := range want {
		restarted.listen(query, ids[i]).hears(want[i:]...)
		restarted.listen("records=true&collection=network.cosmik.*&after="+ids[i], "").hears(want[i:]...)
	}
	newRig(t, api.Config{}).listen("after=snapshot", "").hears("snapshot-end")
}

func TestAnInitialSyncIsTheWayBackFromTooOld(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Store.LogBytes = 1000
	begun := r.listen("after=snapshot", "").id
	var want []string
	for i := range 6 {
		r.Feed(endorsing(i, didA, "fern.example"))
		want = append(want, fmt.Sprint("create k", i))
	}
	restarted := r.restart(api.Config{})
	for _, id := range []string{"0-0", begun, "999999-1~0~"} {
		restarted.ask("GET /changes?records=true&after="+id, "").Says(http.StatusGone, "start again with after=snapshot")
	}
	l := restarted.listen("after=snapshot", "").hears(want...)
	testkit.Equal(t, "the subject", l.data.Get("subject").Str, "fern.example")
	l.hears("snapshot-end")
	r.ask("GET /changes?after=0-0~0~AAAA", "").Says(http.StatusBadRequest, "not an event ID")
	r.ask("GET /changes?records=maybe", "").Says(http.StatusBadRequest, "maybe")
}

func TestAHiddenAccountsRecordsWaitForItsReactivation(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didB, collections, "shelf", shelfBody), simnet.Create(second(2), didA, cards, "card", cardBody), linking(3, "link", "card"))
	r.Feed(simnet.Account(second(4), didB, "takendown"))
	plain, l := r.listen("", ""), r.listen("after=snapshot", "").hears("create card", "snapshot-end")
	r.Feed(simnet.Account(second(5), didB, ""))
	l.hears("create shelf", "create link")
	r.Feed(endorsing(6, didA, "fern.example"))
	plain.hears("create shelf", "create k6")
}

func TestARemovedLinkIsDeletedAndLeftOutOfAnInitialSync(t *testing.T) {
	r := newRig(t, api.Config{})
	removal := fmt.Sprintf(`{"collection":%s,"removedLink":%s,"removedAt":"2026-01-01T00:00:00Z"}`, refTo(didB, collections, "shelf"), refTo(didA, links, "link"))
	r.Feed(simnet.Create(second(1), didB, collections, "shelf", shelfBody), simnet.Create(second(2), didA, cards, "card", cardBody), linking(3, "link", "card"))
	l := r.listen("records=true", "")
	r.Feed(simnet.Create(second(4), didB, removals, "removal", removal))
	r.contract().validate("#/components/schemas/Change", l.hears("delete link removed").data.Raw)
	r.Feed(simnet.Create(second(4), didC, removals, "stranger", removal), simnet.Delete(second(5), didC, removals, "stranger"))
	r.listen("after=snapshot", "").hears("create card", "create shelf", "snapshot-end")
	r.Feed(simnet.Delete(second(5), didB, removals, "removal"))
	r.listen("after=snapshot", "").hears("create card", "create shelf", "snapshot-end")
}

func TestAnInitialSyncGoesByKeyAndPassesBodiesThatItCannotSend(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(simnet.Create(second(1), didB, cards, "1", cardBody), simnet.Create(second(2), didA, cards, "5", cardBody))
	const deepest = 10_000
	for key, body := range map[string]string{"2": "", "3": `{"torn`, "4": strings.Repeat(`{"a":`, deepest) + "1" + strings.Repeat("}", deepest)} {
		ref := record.Ref{URI: "at://" + didA + "/" + cards + "/" + key}
		r.MustCommit(record.Restore{Row: record.Record{Ref: ref, Rev: syntax.TID(simnet.TID(second(3))), CID: syntax.CID(simnet.CID([]byte(body))), Body: body}})
	}
	l := r.listen("after=snapshot", "")
	for i, want := range []string{cardBody, "", "", "", cardBody} {
		testkit.Equal(t, "the record", l.hears(fmt.Sprint("create ", i+1)).data.Get("record").Raw, want)
	}
}

func TestReadersWhoKeepUpShareOneReadOfTheBodies(t *testing.T) {
	r := newRig(t, api.Config{})
	r.Feed(endorsing(0, didA, "fern.example"))
	var listeners []*listener
	for range 20 {
		listeners = append(listeners, r.listen("records=true", ""))
	}
	r.Redis.AwaitBlocked(1)
	before := r.Redis.Calls("mget")
	r.Feed(endorsing(1, didA, "fern.example"))
	for _, l := range listeners {
		l.hears("create k1")
	}
	const ofTheCommits = 2 // the record's, and perhaps the cursor's
	if reads := r.Redis.Calls("mget") - before; reads > ofTheCommits+1 {
		t.Errorf("%d MGETs", reads)
	}
}

func TestADeleteSaysItsCause(t *testing.T) {
	var passed atomic.Int64
	now := func() time.Time { return time.UnixMicro(second(100)).Add(time.Duration(passed.Load())) }
	r := serveRig(t, nodetest.Start(t, node.Config{Now: now}), api.Config{})
	r.Feed(linking(1, "orphan", "unseen"), endorsing(2, didA, "a.example"), endorsing(3, didB, "a.example"), endorsing(4, didC, "a.example"))
	l := r.listen("records=true", "")
	r.Feed(simnet.Delete(second(5), didA, endorsements, "k2"), simnet.Account(second(6), didB, "deleted"))
	r.MustCommit(record.Block{DID: syntax.DID(didC), Blocked: true})
	passed.Store(int64(record.Retention + time.Hour))
	r.MustCommit(record.Expire{Key: record.Key{Space: record.Records, ID: "at://" + didA + "/" + links + "/orphan"}})
	for _, want := range []string{"delete k2 author", "delete k3 account", "delete k4 block", "delete orphan cleanup"} {
		r.contract().validate("#/components/schemas/Change", l.hears(want).data.Raw)
	}
}

func TestThePositionReachesAFilteredReaderAsAnEvent(t *testing.T) {
	api.SetHeartbeat(t, 10*time.Millisecond)
	r := newRig(t, api.Config{})
	l := r.listen("collection="+cards, "")
	r.Feed(endorsing(1, didA, "fern.example"))
	for l.id != r.Changes().Now().String() {
		l.hears("place")
	}
}
