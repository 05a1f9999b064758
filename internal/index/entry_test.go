package index

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

func FuzzPackCID(f *testing.F) {
	const usual = "bafyreiegsjsch3cpw5hxlkaxgdvnqonu3r7doszgop4huhwm3vmxt77wmy"
	for _, seed := range []string{
		"", usual, usual[:58] + "7", usual[:58], usual + "a", usual[:58] + "1", usual[:58] + "=", strings.ToUpper(usual),
		"QmYwAPJzv5CZsnA625s3Xf2nemtYgPpHdWEz79ojWnPbdG",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cid, _ := syntax.ParseCID(text)
		held := packCID(cid)
		if again := unpackCID(held); again != cid || text == usual && len(held) != 36 {
			t.Fatalf("%q was held as %q, and came back as %q", cid, held, again)
		}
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
			if e := standIn(a); e.URI() != a || e.isAt(b) != (a == b) || ByURI(e, standIn(b)) != strings.Compare(a, b) {
				t.Fatalf("%s is misplaced beside %s", a, b)
			}
		}
	}
}

func TestURIsThatHashAlikeStayApart(t *testing.T) {
	const did, nsid = "did:web:a.example", "a.b.c"
	var first, second string
	for n, seen := 0, map[uint32]string{}; first == ""; n++ {
		second = record.NewRef(did, nsid, syntax.RecordKey(fmt.Sprint(n))).URI
		first, seen[hashURI(second)] = seen[hashURI(second)], second
	}
	table := newTable(&record.Collection{NSID: nsid}, Rules{})
	held := map[string]*Entry{}
	for step, uri := range []string{first, second, first, first, second, first, second, second, first} {
		if e := held[uri]; e != nil {
			table.remove(e)
			delete(held, uri)
		} else {
			held[uri] = newEntry(record.Record{Ref: record.Ref{URI: uri}, Rev: "3mbdzln7ds222"}, record.Facts{}, table, newActor(did))
			table.add(held[uri], record.Facts{})
		}
		if step == 6 {
			table.compact()
		}
		if table.find(first) != held[first] || table.find(second) != held[second] || len(table.directory) > 2 {
			t.Fatalf("step %d: the directory is %v", step, table.directory)
		}
	}
}
