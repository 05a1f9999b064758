package index

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

const usualCID = "bafyreiegsjsch3cpw5hxlkaxgdvnqonu3r7doszgop4huhwm3vmxt77wmy"

var someRef = record.NewRef("did:web:a.example", "a.b.c", "k")

func named(id string, value []byte) Entry { return Entry{doc: new(segment.Builder).Add(id, value, "")} }

// entryAt returns a record that is in no snapshot.
func entryAt(ref record.Ref, value []byte) Entry {
	e := named(nameOf(ref), value)
	e.table = &Table{layout: &layout{path: pathOf(ref.Collection())}}
	return e
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func FuzzPackCID(f *testing.F) {
	for _, seed := range []string{
		"", usualCID, usualCID[:58] + "7", usualCID[:58], usualCID + "a", usualCID[:58] + "1", usualCID[:58] + "=", usualCID[:58] + "\n",
		strings.ToUpper(usualCID), "QmYwAPJzv5CZsnA625s3Xf2nemtYgPpHdWEz79ojWnPbdG",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cid := syntax.CID(strings.TrimLeft(text, packedStart))
		rest := unread(appendText(appendCID(make([]byte, 0, 100), cid), "next"))
		packed := rest.text()
		equal(t, syntax.CID(unpackCID(nil, packed)), cid)
		equal(t, rest.text(), "next")
		if text == usualCID {
			equal(t, len(packed), 36)
		}
	})
}

// Each line of links is a path and its targets, with commas between.
func FuzzRecordRow(f *testing.F) {
	f.Add("3mbdzln7ds222", usualCID, `{"a":1}`, "\x02a", "subject,a,b\n#owner,c", int64(1), int64(2), int64(3), true, false)
	f.Add("", "", "", "", "", int64(-1), int64(0), int64(-1<<63), false, false)
	long := strings.Repeat("x", 128)
	f.Add(long, "Qm"+long, long, long, long+strings.Repeat(","+long[1:], 200)+"\nlast,,"+long, int64(0), int64(1<<63-1), int64(0), false, true)
	f.Fuzz(func(t *testing.T, rev, cid, body, values, links string, sortAt, indexedAt, createdAt int64, backfilled, invalid bool) {
		r := record.Record{
			Ref: someRef, Rev: syntax.TID(rev), CID: syntax.CID(strings.TrimLeft(cid, packedStart)),
			SortAt: sortAt, IndexedAt: indexedAt, Backfilled: backfilled, Body: body,
		}
		facts, targets := record.Facts{CreatedAt: createdAt, Values: record.Values(values)}, map[record.Path][]string{}
		if invalid {
			facts.Violation = errors.ErrUnsupported
		}
		for line := range strings.SplitSeq(links, "\n") {
			fields := strings.Split(line, ",")
			path := record.Path(fields[0])
			if targets[path] != nil {
				continue
			}
			for _, target := range fields[1:] {
				targets[path] = append(targets[path], target)
				facts.Links = append(facts.Links, record.Link{Path: path, Target: target})
			}
		}
		e := entryAt(someRef, appendRow(nil, r, &facts))
		r.Body = ""
		equal(t, e.Header(), r)
		equal(t, e.row().number(createdAtOffset), createdAt)
		equal(t, e.row().values(), facts.Values)
		equal(t, []bool{e.deleted(), e.conforms()}, []bool{r.Deleted(), !invalid && !r.Deleted()})
		equal(t, e.Link("no,path"), "")
		for path, want := range targets {
			equal(t, slices.Collect(e.Links(path)), want)
			equal(t, e.Link(path), want[0])
		}
	})
}

func FuzzActorAndLabelRows(f *testing.F) {
	f.Add("takendown", "a.example", "https://pds.example", int64(1), int64(100), uint8(5), true)
	f.Add("", strings.Repeat("x", 128), "two words", int64(-1<<63), int64(-1), uint8(255), false)
	f.Fuzz(func(t *testing.T, first, second, third string, n, step int64, small uint8, flag bool) {
		next := func() int64 {
			n += step
			return n
		}
		actor := record.Actor{
			DID: someRef.DID(), Identity: record.Identity{Handle: syntax.Handle(second), PDS: third}, Status: record.Status(first), Blocked: flag,
			IdentityStamp: record.Stamp{At: next(), Seq: next(), Arrived: next()}, StatusStamp: record.Stamp{At: next(), Seq: next(), Arrived: next()},
			Erased: syntax.TID(first + second), Sync: record.Sync{Rev: syntax.TID(second + third), Digest: uint64(next())},
			Since: next(), Task: record.Task{
				Work: record.Work{Repo: record.RepoState(small), Identity: small&1 != 0, Profile: small&2 != 0},
				Due:  next(), FailingSince: next(), Tried: small&4 != 0, Unavailable: small&8 != 0,
			},
		}
		for range small % 4 {
			actor.Cascaded = append(actor.Cascaded, uint64(next()))
		}
		e := named(string(actor.DID), appendActor(nil, actor, small%2 == 1))
		equal(t, e.actor(), actor)
		equal(t, e.row().is(storedBit), small%2 == 1)

		label := record.Label{Src: someRef.DID(), URI: someRef.URI, Val: third, CID: first, CTS: second, Neg: flag, At: next(), Exp: next()}
		equal(t, named(label.Key().ID, appendLabel(nil, label)).label(), label)
	})
}

func FuzzAnyBytesAsARow(f *testing.F) {
	whole := appendRow(nil, record.Record{Rev: "r", CID: usualCID}, &record.Facts{Values: "\x02a", Links: []record.Link{{Path: "p", Target: "t"}}})
	for end := range len(whole) + 1 {
		f.Add(whole[:end])
	}
	f.Add([]byte(strings.Repeat("\xff", 60)))
	f.Fuzz(func(_ *testing.T, data []byte) {
		e := entryAt(someRef, data)
		_, _, _ = e.Header(), e.violation(), e.CreatedAt()
		_, _, _ = e.row().values(), e.Link("p"), slices.Collect(e.Links("p"))
		_, _, _, _ = e.actor(), e.status(), e.label(), e.row().number(0)
	})
}

func TestEntriesAreOrderedAsTheirURIs(t *testing.T) {
	var uris []string
	for _, did := range []syntax.DID{"did:web:a.example", "did:web:a.example.org", "did:web:a.example-b", "did:web:a.examples"} {
		for _, nsid := range []syntax.NSID{"a.b.c", "a.b.c.d", "a.b.cd"} {
			for _, rkey := range []syntax.RecordKey{"k", "k-", "l"} {
				uris = append(uris, record.NewRef(did, nsid, rkey).URI)
			}
		}
	}
	for _, a := range uris {
		for _, b := range uris {
			e, other, want := entryAt(record.Ref{URI: a}, nil), entryAt(record.Ref{URI: b}, nil), strings.Compare(a, b)
			if e.URI() != a || e.isAt(b) != (a == b) || ByURI(e, other) != want || strings.Compare(e.doc.Name(), e.table.nameAt(b)) != want {
				t.Fatalf("%s is misplaced beside %s", a, b)
			}
		}
	}
}

func FuzzLowerer(f *testing.F) {
	for _, seed := range []string{"", "@AZ[`az{ @AZ[`az{", "CAFÉ AÇAÍ İSTANBUL \u212a", "BROKEN\xff\xc3 TEXT\x7f\x00"} {
		f.Add(seed)
	}
	lower := lowerer()
	f.Fuzz(func(t *testing.T, text string) {
		if got, want := string(lower(text)), strings.ToLower(text); got != want {
			t.Fatalf("%q became %q, want %q", text, got, want)
		}
	})
}
