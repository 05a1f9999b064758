package index_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

const (
	activity     = "org.hypercerts.claim.activity"
	contributor  = "org.hypercerts.claim.contributorInformation"
	project      = "org.hypercerts.collection"
	attachment   = "org.hypercerts.context.attachment"
	evaluation   = "org.hypercerts.context.evaluation"
	measurement  = "org.hypercerts.context.measurement"
	receipt      = "org.hypercerts.funding.receipt"
	board        = "org.hyperboards.board"
	profile      = "app.certified.actor.profile"
	organization = "app.certified.actor.organization"
	definition   = "app.certified.badge.definition"
	award        = "app.certified.badge.award"
	response     = "app.certified.badge.response"
	follow       = "app.certified.graph.follow"
	legacy       = "app.certified.temp.graph.endorsement"
	bluesky      = "app.bsky.actor.profile"
	fund         = "fund.at.graph.endorse"
)

var (
	alder, birch, cedar, daisy = simnet.DID(0), simnet.DID(1), simnet.DID(2), simnet.DID(3)
	labelers                   = []syntax.DID{"did:web:one.test", "did:web:two.test"}
	start                      = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
)

type object = map[string]any

// A doc is a live record as the naive models see it: raw JSON, and no part of the index.
type doc struct {
	gjson.Result
	uri, cid, did, nsid string
	sortAt              time.Time
	broken              bool
}

// A world writes the same history to a real node and to a map.
type world struct {
	*nodetest.Node
	t      *testing.T
	random *rand.Rand
	config node.Config
	moved  atomic.Int64 // the clock, as a duration since start
	events int64
	frames [][]byte // not yet fed
	docs   map[string]*doc
	hidden map[string]bool
	labels []record.Label
}

func newWorld(t *testing.T, seed uint64) *world { return newWorldOf(t, seed, nodetest.Catalog()) }

func newWorldOf(t *testing.T, seed uint64, catalog *record.Catalog) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), docs: map[string]*doc{}, hidden: map[string]bool{}}
	w.config = node.Config{Catalog: catalog, Labelers: labelers, Now: w.now}
	w.Node = nodetest.Start(t, w.config)
	return w
}

func (w *world) now() time.Time { return start.Add(time.Duration(w.moved.Load())) }

func (w *world) tick() int64 {
	w.events++
	return w.now().UnixMicro() + w.events
}

func (w *world) pass(d time.Duration) {
	w.flush()
	w.moved.Add(int64(d))
}

func (w *world) flush() {
	w.t.Helper()
	w.Feed(w.frames...)
	w.frames = nil
}

// shuffle puts the frames not yet fed out of order, and repeats a third.
func (w *world) shuffle() {
	for range len(w.frames) / 3 {
		w.frames = append(w.frames, pick(w, w.frames...))
	}
	w.random.Shuffle(len(w.frames), func(i, j int) { w.frames[i], w.frames[j] = w.frames[j], w.frames[i] })
}

// reboot goes on with a node that has only the store to go by.
func (w *world) reboot() {
	w.flush()
	w.Stop()
	w.Node = nodetest.Join(w.t, w.Redis, w.config)
}

func uriOf(did, nsid, rkey string) string { return "at://" + did + "/" + nsid + "/" + rkey }

func stamp(t time.Time) string { return t.Format(time.RFC3339Nano) }

func ref(uri string) object { return object{"uri": uri, "cid": simnet.CID(nil)} }

// bodyOf gives a record what its lexicon requires, unless fields has it. A nil removes a field.
func bodyOf(nsid string, now time.Time, fields object) string {
	body := object{"createdAt": stamp(now)}
	maps.Copy(body, map[string]object{
		activity:    {"title": "Untitled", "shortDescription": "None"},
		project:     {"title": "Untitled"},
		attachment:  {"title": "Untitled"},
		evaluation:  {"summary": "None", "evaluators": []object{}},
		measurement: {"metric": "trees", "unit": "count", "value": "1"},
		board:       {"subject": ref(uriOf(alder, activity, "0"))},
		definition:  {"title": "Untitled", "badgeType": "endorsement"},
		response:    {"response": "accepted"},
		receipt:     {"amount": "5", "currency": "EUR", "from": object{"did": alder}, "to": object{"did": birch}},
	}[nsid])
	maps.Copy(body, fields)
	maps.DeleteFunc(body, func(_ string, value any) bool { return value == nil })
	text, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (w *world) put(did, nsid, rkey string, fields object) *doc {
	body := bodyOf(nsid, w.now(), fields)
	d := &doc{Result: gjson.Parse(body), uri: uriOf(did, nsid, rkey), cid: simnet.CID([]byte(body)), did: did, nsid: nsid, sortAt: w.now()}
	if created, err := time.Parse(time.RFC3339, d.Get("createdAt").Str); err == nil {
		d.sortAt = slices.MinFunc([]time.Time{created, w.now().Add(5 * time.Minute)}, time.Time.Compare)
	}
	if old := w.docs[d.uri]; old != nil && old.cid == d.cid {
		d.sortAt = old.sortAt
	}
	w.docs[d.uri], w.frames = d, append(w.frames, simnet.Create(w.tick(), did, nsid, rkey, body))
	return d
}

func (w *world) remove(uri string) {
	parts := strings.Split(uri, "/")
	delete(w.docs, uri)
	w.frames = append(w.frames, simnet.Delete(w.tick(), parts[2], parts[3], parts[4]))
}

func (w *world) setStatus(did, status string) {
	w.hidden[did] = status != ""
	if status == "deleted" {
		maps.DeleteFunc(w.docs, func(_ string, d *doc) bool { return d.did == did })
	}
	w.frames = append(w.frames, simnet.Account(w.tick(), did, status))
}

// shown returns the sound record of an active account at a URI, or nil.
func (w *world) shown(uri string) *doc {
	if d := w.docs[uri]; d != nil && !d.broken && !w.hidden[d.did] {
		return d
	}
	return nil
}

// all returns the shown records of a collection, oldest first.
func (w *world) all(nsid string) (docs []*doc) {
	for uri, d := range w.docs {
		if d.nsid == nsid && w.shown(uri) != nil {
			docs = append(docs, d)
		}
	}
	slices.SortFunc(docs, func(a, b *doc) int { return byTime(a.sortAt, b.sortAt, a, b) })
	return docs
}

func byTime(first, second time.Time, a, b *doc) int {
	if !first.Equal(second) {
		return first.Compare(second)
	}
	return strings.Compare(a.uri, b.uri)
}

func (d *doc) texts(paths ...string) (texts []string) {
	for _, path := range paths {
		for _, value := range d.Get(path).Array() {
			if value.Type == gjson.String {
				texts = append(texts, value.Str)
			}
		}
	}
	return texts
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// some returns between none and most values.
func some[T any](w *world, most int, one func() T) []T {
	values := make([]T, w.random.IntN(most+1))
	for i := range values {
		values[i] = one()
	}
	return values
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

const accounts = 6

func (w *world) anyDID() string { return simnet.DID(w.random.IntN(accounts)) }

func (w *world) anyKey(keys int) string { return fmt.Sprint(w.random.IntN(keys)) }

func (w *world) anyURI(nsid string, keys int) string { return uriOf(w.anyDID(), nsid, w.anyKey(keys)) }

func where(field string, op index.Op, values ...string) index.Condition {
	return index.Condition{Field: field, Op: op, Values: values}
}

// list returns the URIs of every page of q, and checks each page's count.
func (w *world) list(q index.Query) (uris []string) {
	w.t.Helper()
	if q.First == 0 {
		q.First = 100
	}
	for total := -1; ; {
		page, err := w.Query(w.t.Context(), q)
		if err != nil {
			w.t.Fatalf("%+v: %v", q, err)
		}
		for _, e := range page.Entries {
			uris, q.After = append(uris, e.URI()), new(e.Cursor(q.Order))
		}
		if total >= 0 && page.Total != total || page.More != (len(uris) < page.Total) || page.More && len(page.Entries) != q.First {
			w.t.Fatalf("%+v: a page of %d, making %d, says more %v of %d", q, len(page.Entries), len(uris), page.More, page.Total)
		}
		if total = page.Total; !page.More {
			return uris
		}
	}
}

// lists checks the records that q finds, in any order.
func (w *world) lists(q index.Query, want ...*doc) {
	w.t.Helper()
	same(w.t, fmt.Sprintf("%+v", q), slices.Sorted(slices.Values(w.list(q))), slices.Sorted(slices.Values(urisOf(want))))
}

func urisOf(docs []*doc) (uris []string) {
	for _, d := range docs {
		uris = append(uris, d.uri)
	}
	return uris
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) == fmt.Sprint(want) { // much quicker, under the race detector
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// A direct is an index without a store, for histories too large to be worth writing.
type direct struct{ *index.Index }

func newDirect() direct {
	return direct{index.New(nodetest.Catalog(), labelers, func() time.Time { return start })}
}

func (x direct) put(did, nsid, rkey string, fields object) string {
	body := bodyOf(nsid, start, fields)
	row := record.Record{
		Ref: record.Ref{URI: uriOf(did, nsid, rkey)}, Rev: syntax.TID(simnet.TID(1)), CID: syntax.CID(simnet.CID([]byte(body))),
		SortAt: start.UnixMicro(), IndexedAt: start.UnixMicro(), Body: body,
	}
	x.Apply([]index.Put{x.Prepare(row)}, nil)
	return row.URI
}
