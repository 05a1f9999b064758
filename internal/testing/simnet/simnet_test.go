package simnet

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"
	"github.com/gorilla/websocket"
)

// Benchmark figures are comparable only while the workload stays the same.
func TestGenerateIsFixed(t *testing.T) {
	const want = "241ddd6b65b6cd4278bba30d737e129a26ddb7d65fdd854d6bac187cd6321f53"
	lines := append(bytes.Join(Generate(1, 2000, 50), []byte("\n")), '\n')
	if got := fmt.Sprintf("%x", sha256.Sum256(lines)); got != want {
		t.Errorf("the stream's hash is %s, want %s", got, want)
	}
}

func TestGeneratedHistoryIsConsistent(t *testing.T) {
	for _, only := range [][]string{nil, {profileNSID}} {
		live := map[string]bool{}
		var last event
		for frame := range Stream(2, 2000, 20, only...) {
			var e event
			if err := json.Unmarshal(frame, &e); err != nil {
				t.Fatal(err)
			}
			c := e.Commit
			key := e.DID + c.Collection + c.RKey
			if e.TimeUS <= last.TimeUS || c.Rev <= last.Commit.Rev ||
				live[key] == (c.Operation == "create") ||
				(c.Record == nil) != (c.Operation == "delete") ||
				only != nil && c.Collection != only[0] {
				t.Fatalf("inconsistent event: %s", frame)
			}
			live[key], last = c.Operation != "delete", e
		}
	}
}

func TestIdentifiersAreWellFormed(t *testing.T) {
	if _, err := syntax.ParseDID(DID(7)); err != nil || DID(9) >= DID(10) {
		t.Errorf("DIDs %s and %s: %v", DID(9), DID(10), err)
	}
	if tid, err := syntax.ParseTID(TID(startUS)); err != nil || tid.Time().UnixMicro() != startUS {
		t.Errorf("TID %s: %v", tid, err)
	}
	if _, err := syntax.ParseCID(CID(nil)); err != nil {
		t.Error(err)
	}
}

func TestJetstreamSelectsAppendsAndDrops(t *testing.T) {
	frames := [][]byte{
		Create(1, DID(1), "org.example.a", "early", `{}`),
		Create(2, DID(1), "org.example.a", "k", `{}`),
		Create(3, DID(1), "org.example.unwanted", "k", `{}`),
		Arriving(4, Delete(1, DID(1), "com.example.b", "k")),
		Identity(5, DID(2)),
		[]byte("not JSON"),
	}
	server := StartJetstream(t, frames[:4]...)
	server.DropEvery(4)
	conn, reply, err := websocket.DefaultDialer.Dial(server.URL+"?cursor=2&wantedCollections=org.example.a&wantedCollections=com.example.*", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	defer conn.Close()
	server.Append(frames[4:]...)
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	for _, i := range []int{1, 3, 4, 5} {
		if _, got, err := conn.ReadMessage(); err != nil || !bytes.Equal(got, frames[i]) {
			t.Fatalf("got %s, %v; want %s", got, err, frames[i])
		}
	}
	if _, _, err := conn.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseAbnormalClosure) {
		t.Errorf("got %v, want a cut connection", err)
	}
}

func TestModelIgnoresOrderAndRepeats(t *testing.T) {
	const old, graph = "fund.at.endorse", "fund.at.graph.endorse"
	moved, twice, away, back, reborn := DID(1), DID(2), DID(3), DID(4), DID(5)
	const fern, moss = `{"uri":"Fern"}`, `{"subject":"moss","uri":"fern"}`
	frames := [][]byte{
		Create(1, moved, old, "k", fern), Update(2, moved, old, "k", moss),
		Create(1, twice, old, "k", fern), Create(2, twice, graph, "k", fern), Create(3, twice, graph, "gone", moss),
		Delete(4, twice, graph, "gone"),
		Create(1, away, old, "k", fern), Account(2, away, "takendown"),
		Create(1, back, old, "k", fern), Arriving(9, Account(2, back, "deactivated")), Account(3, back, ""),
		Create(1, reborn, old, "k", fern), Account(2, reborn, "deleted"), Account(3, reborn, ""), Create(4, reborn, old, "new", moss),
	}
	uri := func(did, collection, rkey string) string { return "at://" + did + "/" + collection + "/" + rkey }
	wantRecords := map[string]string{
		uri(moved, old, "k"): CID([]byte(moss)), uri(reborn, old, "new"): CID([]byte(moss)),
		uri(twice, old, "k"): CID([]byte(fern)), uri(twice, graph, "k"): CID([]byte(fern)), uri(back, old, "k"): CID([]byte(fern)),
	}
	wantSets := map[string][]string{"fern": {twice, back}, "moss": {moved, reborn}}
	for seed := range uint64(20) {
		shuffled := slices.Repeat(frames, 2)
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		var model Model
		model.Apply(shuffled...)
		sets := model.Endorsements(func(text string) (string, error) { return strings.ToLower(text), nil })
		if diff := cmp.Diff(wantRecords, model.Records()) + cmp.Diff(wantSets, sets); diff != "" {
			t.Fatalf("seed %d (-want +got):\n%s", seed, diff)
		}
	}
}
