// Package world writes histories to a real node and to a map, so that tests of the
// index and of each app can compare the two. No product code imports it.
package world

import (
	"context"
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
	"github.com/tidwall/gjson"

	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const (
	Activity     = "org.hypercerts.claim.activity"
	Contributor  = "org.hypercerts.claim.contributorInformation"
	Project      = "org.hypercerts.collection"
	Attachment   = "org.hypercerts.context.attachment"
	Evaluation   = "org.hypercerts.context.evaluation"
	Measurement  = "org.hypercerts.context.measurement"
	Receipt      = "org.hypercerts.funding.receipt"
	Board        = "org.hyperboards.board"
	Profile      = "app.certified.actor.profile"
	Organization = "app.certified.actor.organization"
	Definition   = "app.certified.badge.definition"
	Award        = "app.certified.badge.award"
	Response     = "app.certified.badge.response"
	Follow       = "app.certified.graph.follow"
	Legacy       = "app.certified.temp.graph.endorsement"
	Bluesky      = "app.bsky.actor.profile"
	Fund         = "fund.at.graph.endorse"
)

var (
	Alder, Birch, Cedar, Daisy = simnet.DID(0), simnet.DID(1), simnet.DID(2), simnet.DID(3)
	Labelers                   = []syntax.DID{"did:web:one.test", "did:web:two.test"}
	Start                      = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
)

type Object = map[string]any

// A Doc is a live record as the naive models see it: raw JSON, and no part of the index.
type Doc struct {
	gjson.Result
	URI, CID, DID, NSID string
	SortAt              time.Time
	Broken              bool
}

// A World writes the same history to a real node and to a map.
type World struct {
	*nodetest.Node
	T      *testing.T
	Random *rand.Rand
	Config node.Config // of the next start
	pace   *rand.Rand  // apart from Random, so that a history does not depend on how it is fed
	upsets int
	moved  atomic.Int64 // the clock, as a duration since Start
	events int64
	Frames [][]byte // not yet fed
	Docs   map[string]*Doc
	Hidden map[string]bool
	// TakenDown has the URIs and DIDs that a labeler hides. Those DIDs are in Hidden too.
	TakenDown map[string]bool
	// NeedsFeed keeps Upset to the ways in which a daemon starts.
	NeedsFeed bool
}

func NewWorld(t *testing.T, seed uint64) *World { return NewWorldOf(t, seed, nodetest.Catalog()) }

func NewWorldOf(t *testing.T, seed uint64, catalog *index.Catalog) *World {
	w := &World{T: t, Random: rand.New(rand.NewPCG(seed, 0)), Docs: map[string]*Doc{}, Hidden: map[string]bool{}, TakenDown: map[string]bool{}}
	w.pace = rand.New(rand.NewPCG(seed, 1))
	w.Config = node.Config{Catalog: catalog, Labelers: Labelers, Now: w.Time, CacheDir: t.TempDir()}
	w.Node = nodetest.Start(t, w.Config)
	return w
}

func (w *World) Time() time.Time { return Start.Add(time.Duration(w.moved.Load())) }

func (w *World) Tick() int64 {
	w.events++
	return w.Time().UnixMicro() + w.events
}

func (w *World) Pass(d time.Duration) {
	w.Flush()
	w.moved.Add(int64(d))
}

// Shuffle puts the frames not yet fed out of order, and repeats a third.
func (w *World) Shuffle() {
	for range len(w.Frames) / 3 {
		w.Frames = append(w.Frames, Pick(w, w.Frames...))
	}
	w.Random.Shuffle(len(w.Frames), func(i, j int) { w.Frames[i], w.Frames[j] = w.Frames[j], w.Frames[i] })
}

func URIOf(did, nsid, rkey string) string { return "at://" + did + "/" + nsid + "/" + rkey }

func Stamp(t time.Time) string { return t.Format(time.RFC3339Nano) }

func Ref(uri string) Object { return Object{"uri": uri, "cid": simnet.CID(nil)} }

// bodyOf gives a record what its lexicon requires, unless fields has it. A nil removes a field.
func bodyOf(nsid string, now time.Time, fields Object) string {
	body := Object{"createdAt": Stamp(now)}
	maps.Copy(body, map[string]Object{
		Activity:    {"title": "Untitled", "shortDescription": "None"},
		Project:     {"title": "Untitled"},
		Attachment:  {"title": "Untitled"},
		Evaluation:  {"summary": "None", "evaluators": []Object{}},
		Measurement: {"metric": "trees", "unit": "count", "value": "1"},
		Board:       {"subject": Ref(URIOf(Alder, Activity, "0"))},
		Definition:  {"title": "Untitled", "badgeType": "endorsement"},
		Response:    {"response": "accepted"},
		Receipt:     {"amount": "5", "currency": "EUR", "from": Object{"did": Alder}, "to": Object{"did": Birch}},
	}[nsid])
	maps.Copy(body, fields)
	maps.DeleteFunc(body, func(_ string, value any) bool { return value == nil })
	text, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (w *World) Put(did, nsid, rkey string, fields Object) *Doc {
	body := bodyOf(nsid, w.Time(), fields)
	d := &Doc{Result: gjson.Parse(body), URI: URIOf(did, nsid, rkey), CID: simnet.CID([]byte(body)), DID: did, NSID: nsid, SortAt: w.Time()}
	if created, err := time.Parse(time.RFC3339, d.Get("createdAt").Str); err == nil {
		d.SortAt = slices.MinFunc([]time.Time{created, w.Time().Add(5 * time.Minute)}, time.Time.Compare)
	}
	if old := w.Docs[d.URI]; old != nil && old.CID == d.CID {
		d.SortAt = old.SortAt
	}
	w.Docs[d.URI], w.Frames = d, append(w.Frames, simnet.Create(w.Tick(), did, nsid, rkey, body))
	return d
}

func (w *World) Remove(uri string) {
	parts := strings.Split(uri, "/")
	delete(w.Docs, uri)
	w.Frames = append(w.Frames, simnet.Delete(w.Tick(), parts[2], parts[3], parts[4]))
}

func (w *World) SetStatus(did, status string) {
	w.Hidden[did] = status != ""
	if status == "deleted" {
		maps.DeleteFunc(w.Docs, func(_ string, d *Doc) bool { return d.DID == did })
	}
	w.Frames = append(w.Frames, simnet.Account(w.Tick(), did, status))
}

// SetTakedown has a labeler hide a record or an active account, or take that back. It overtakes the frames not yet fed.
func (w *World) SetTakedown(subject string, down bool) {
	w.MustCommit(record.Raise(record.Led, 1), record.Raise(record.Named(Labelers[0]), 1))
	w.MustCommit(record.Label{Src: Labelers[0], URI: subject, Val: record.Takedown, Neg: !down, At: w.Tick()})
	if down {
		w.TakenDown[subject] = true
	} else {
		delete(w.TakenDown, subject)
	}
	if strings.HasPrefix(subject, "did:") {
		w.Hidden[subject] = down
	}
}

// Visible returns the sound record at a URI, or nil if there is none or it is hidden.
func (w *World) Visible(uri string) *Doc {
	if d := w.Docs[uri]; d != nil && !d.Broken && !w.Hidden[d.DID] && !w.TakenDown[uri] {
		return d
	}
	return nil
}

// All returns the shown records of a collection, oldest first.
func (w *World) All(nsid string) (docs []*Doc) {
	for uri, d := range w.Docs {
		if d.NSID == nsid && w.Visible(uri) != nil {
			docs = append(docs, d)
		}
	}
	slices.SortFunc(docs, func(a, b *Doc) int { return ByTime(a.SortAt, b.SortAt, a, b) })
	return docs
}

func ByTime(first, second time.Time, a, b *Doc) int {
	if !first.Equal(second) {
		return first.Compare(second)
	}
	return strings.Compare(a.URI, b.URI)
}

func (d *Doc) Texts(paths ...string) (texts []string) {
	for _, path := range paths {
		for _, value := range d.Get(path).Array() {
			if value.Type == gjson.String {
				texts = append(texts, value.Str)
			}
		}
	}
	return texts
}

func Pick[T any](w *World, choices ...T) T { return choices[w.Random.IntN(len(choices))] }

// Some returns between none and most values.
func Some[T any](w *World, most int, one func() T) []T {
	values := make([]T, w.Random.IntN(most+1))
	for i := range values {
		values[i] = one()
	}
	return values
}

func (w *World) OneIn(n int) bool { return w.Random.IntN(n) == 0 }

const Accounts = 6

func (w *World) AnyDID() string { return simnet.DID(w.Random.IntN(Accounts)) }

func (w *World) AnyKey(keys int) string { return fmt.Sprint(w.Random.IntN(keys)) }

func (w *World) AnyURI(nsid string, keys int) string { return URIOf(w.AnyDID(), nsid, w.AnyKey(keys)) }

func Where(field string, op index.Op, values ...string) index.Condition {
	return index.Condition{Field: field, Op: op, Values: values}
}

// Only is the Collections of a query that lists one.
func Only[T ~string](nsid T) []syntax.NSID { return []syntax.NSID{syntax.NSID(nsid)} }

// An Answer is a query's page, with the count of all that it matches.
type Answer struct {
	index.Page
	Total int
}

// Ask runs a query. It only counts if that asks for no records.
func Ask(ctx context.Context, s *index.Snapshot, q index.Query) (a Answer, err error) {
	selection, err := s.Select(ctx, q)
	if err == nil && q.First > 0 {
		a.Page, err = selection.Page()
	}
	if err == nil {
		a.Total, err = selection.Count()
	}
	return a, err
}

// List returns the URIs of every page of q, and checks each page's count.
func (w *World) List(q index.Query) (uris []string) {
	w.T.Helper()
	if q.First == 0 {
		q.First = 100
	}
	s := w.Acquire()
	defer s.Release()
	for total := -1; ; {
		page, err := Ask(w.T.Context(), s, q)
		if err != nil {
			w.T.Fatalf("%+v: %v", q, err)
		}
		for _, e := range page.Entries {
			uris, q.After = append(uris, e.URI()), new(e.Cursor(q.Order))
		}
		if total >= 0 && page.Total != total || page.More != (len(uris) < page.Total) || page.More && len(page.Entries) != q.First {
			w.T.Fatalf("%+v: a page of %d, making %d, says more %v of %d", q, len(page.Entries), len(uris), page.More, page.Total)
		}
		total = page.Total
		if !page.More {
			return uris
		}
	}
}

// Lists checks the records that q finds, in any order.
func (w *World) Lists(q index.Query, want ...*Doc) {
	w.T.Helper()
	Same(w.T, fmt.Sprintf("%+v", q), slices.Sorted(slices.Values(w.List(q))), slices.Sorted(slices.Values(URIsOf(want))))
}

func URIsOf(docs []*Doc) (uris []string) {
	for _, d := range docs {
		uris = append(uris, d.URI)
	}
	return uris
}

func Same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) == fmt.Sprint(want) { // much quicker, under the race detector
		return
	}
	testkit.Equal(t, what, got, want)
}

func (w *World) Backfilled(d *Doc) record.Write {
	return record.Write{Ref: record.Ref{URI: d.URI}, Rev: syntax.TID(simnet.TID(w.Tick())), CID: syntax.CID(d.CID), Body: d.Raw, Backfilled: true}
}

// Unfed takes the frames not yet fed, as changes. Those of one Commit are planned together, which no stream can promise.
func (w *World) Unfed() (changes []record.Change) {
	for _, frame := range w.Frames {
		event := gjson.ParseBytes(frame)
		did, at, commit := event.Get("did").Str, event.Get("time_us").Int(), event.Get("commit")
		stamp := record.Stamp{At: at, Seq: at, Arrived: at}
		switch event.Get("kind").Str {
		case "account":
			changes = append(changes, record.AccountEvent{DID: syntax.DID(did), Status: record.Status(event.Get("account.status").Str), Stamp: stamp})
		case "identity":
			changes = append(changes, record.IdentityEvent{DID: syntax.DID(did), Stamp: stamp})
		default:
			changes = append(changes, record.Write{
				Ref: record.Ref{URI: URIOf(did, commit.Get("collection").Str, commit.Get("rkey").Str)},
				Rev: syntax.TID(commit.Get("rev").Str), CID: syntax.CID(commit.Get("cid").Str), Body: commit.Get("record").Raw,
			})
		}
	}
	w.Frames = nil
	return changes
}

func (w *World) SetHandle(did string, handle syntax.Handle) {
	w.Frames = append(w.Frames, simnet.Identity(w.Tick(), did))
	w.Flush()
	before, _ := w.Actor(syntax.DID(did))
	w.MustCommit(record.Resynced{Before: before, Identity: &record.Identity{Handle: handle, PDS: "https://pds.test"}})
}
