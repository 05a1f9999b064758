package simnet

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
)

const (
	startUS     = 1_767_225_600_000_000 // 2026-01-01T00:00:00Z
	updateShare = 0.08
	deleteShare = 0.07
)

// entry is a record that has been created and not yet deleted.
type entry struct {
	did, rkey, cid string
	body           object
}

type generator struct {
	rng        *rand.Rand
	nowUS      int64
	actors     []string
	kinds      []kind
	live       map[string][]entry // by NSID
	hasProfile map[string]bool    // by NSID and DID
	library    library
	unmatched  object // the terms of the last receipt, until another matches it

	authorRank, subjectRank, wordRank *rand.Zipf
}

// Generate returns a stream of commits by at least two actors: about 85% creates,
// 8% updates and 7% deletes, with Zipf-distributed authors, subjects and words.
// Equal arguments give identical bytes.
func Generate(seed uint64, events, actors int) [][]byte {
	return slices.AppendSeq(make([][]byte, 0, events), Stream(seed, events, actors))
}

// Stream is Generate one frame at a time. If only names any collections, no
// others are written, and references to them dangle.
func Stream(seed uint64, events, actors int, only ...string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		g := newGenerator(seed, actors)
		for _, k := range kinds {
			if len(only) == 0 || slices.Contains(only, k.nsid) {
				g.kinds = append(g.kinds, k)
			}
		}
		for range events {
			if !yield(g.next().encode()) {
				return
			}
		}
	}
}

// Actor returns the DID of a generated stream's nth account. The first are the busiest.
func Actor(seed uint64, n int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d/%d", seed, n))
	return "did:plc:" + base32Lower.EncodeToString(sum[:15])
}

func newGenerator(seed uint64, actors int) *generator {
	rng := rand.New(rand.NewPCG(seed, 0))
	g := &generator{
		rng: rng, nowUS: startUS,
		live: map[string][]entry{}, hasProfile: map[string]bool{},
		authorRank:  rand.NewZipf(rng, 1.01, 50, uint64(actors-1)),
		subjectRank: rand.NewZipf(rng, 1.1, 2, uint64(actors-1)),
		wordRank:    rand.NewZipf(rng, 1.5, 8, vocabulary-1),
	}
	for n := range actors {
		g.actors = append(g.actors, Actor(seed, n))
	}
	return g
}

// next returns one commit. Updates and deletes always name a live record.
func (g *generator) next() event {
	g.nowUS += 1 + g.rng.Int64N(200_000)
	k := g.pickKind()
	live := g.live[k.nsid]
	c := commit{Rev: TID(g.nowUS), Collection: k.nsid}

	roll, i := g.rng.Float64(), g.rng.IntN(max(len(live), 1))
	deleting := len(live) > 0 && roll < deleteShare
	updating := len(live) > 0 && !deleting && roll < deleteShare+updateShare
	var e entry
	switch {
	case deleting && k.life != permanent:
		c.Operation, e = "delete", live[i]
		live[i] = live[len(live)-1]
		live = live[:len(live)-1]
		delete(g.hasProfile, k.nsid+e.did)
	case updating && k.life != permanent && k.life != unedited,
		k.life == single && len(live) == len(g.actors): // everyone has one
		c.Operation, e = "update", live[i]
		c.Record = g.fill(k, &e)
		c.CID, live[i] = e.cid, e
	default:
		c.Operation, e = "create", entry{did: g.author(), rkey: TID(g.nowUS - 1)}
		if k.life == single {
			for g.hasProfile[k.nsid+e.did] {
				e.did = pick(g, g.actors)
			}
			e.rkey, g.hasProfile[k.nsid+e.did] = "self", true
		}
		c.Record = g.fill(k, &e)
		c.CID, live = e.cid, append(live, e)
	}
	g.live[k.nsid], c.RKey = live, e.rkey
	return event{DID: e.did, TimeUS: g.nowUS, Kind: "commit", Commit: c}
}

// fill gives e a new body and CID. An update keeps the original createdAt.
func (g *generator) fill(k kind, e *entry) json.RawMessage {
	body := k.build(g, e)
	body["$type"], body["createdAt"] = k.nsid, datetime(g.nowUS)
	if e.body != nil {
		body["createdAt"] = e.body["createdAt"]
	}
	raw, _ := json.Marshal(body) // only strings, maps and slices: cannot fail
	e.cid = CID(raw)
	// Keep just what later events refer to, so long streams stay small.
	e.body = object{"createdAt": body["createdAt"], "subject": body["subject"], "badgeAward": body["badgeAward"], "collection": body["collection"]}
	return raw
}

func (g *generator) pickKind() kind {
	total := 0
	for _, k := range g.kinds {
		total += k.weight
	}
	i := 0
	for n := g.rng.IntN(total); n >= g.kinds[i].weight; i++ {
		n -= g.kinds[i].weight
	}
	return g.kinds[i]
}

func (g *generator) author() string  { return g.actors[g.authorRank.Uint64()] }
func (g *generator) subject() string { return g.actors[g.subjectRank.Uint64()] }

func pick[T any](g *generator, from []T) T { return from[g.rng.IntN(len(from))] }
