package changes_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

// A mirror is an app that keeps what the feed of records gives it, and only an ID besides.
type mirror struct {
	*world.Library
	id      string
	records map[string]string // bodies by URI
	creates map[string]int
	heard   []string // each event's op, record key and cause
	// keepsPaused passes over the deletes of an account that may return, as Semble's bridge does.
	keepsPaused bool
}

func newMirror(l *world.Library, from changes.Cursor) *mirror {
	return &mirror{Library: l, id: from.String(), records: map[string]string{}, creates: map[string]int{}}
}

func parentsOf(body string) (uris []string) {
	for _, uri := range gjson.GetMany(body, "parentCard.uri", "card.uri", "removedLink.uri") {
		if uri.Exists() {
			uris = append(uris, uri.Str)
		}
	}
	if gjson.Get(body, "card").Exists() {
		uris = append(uris, gjson.Get(body, "collection.uri").Str)
	}
	return uris
}

// read connects, takes up to some changes and hangs up, perhaps within a page.
func (m *mirror) read(most int) {
	cursor, err := changes.ParseCursor(m.id)
	testkit.Must(m.T, err)
	wanted := map[syntax.NSID]bool{}
	for _, nsid := range m.Index.Catalog.Streamed() {
		wanted[nsid] = true
	}
	reader := m.Changes().Reader(m.T.Context(), cursor, wanted, true)
	for {
		page, wait, err := reader.Next()
		testkit.Must(m.T, err)
		for _, c := range page {
			if most == 0 {
				return
			}
			most--
			m.take(c)
		}
		m.id = reader.Cursor.String()
		if wait != nil {
			return
		}
	}
}

func (m *mirror) readAll() { m.read(-1) }

func (m *mirror) take(c changes.Change) {
	m.id = c.Cursor.String()
	m.heard = append(m.heard, strings.TrimSpace(fmt.Sprint(c.Op, " ", path.Base(c.URI), " ", c.Cause)))
	if c.Op == record.Delete {
		if !m.keepsPaused || c.Status != "deactivated" {
			delete(m.records, c.URI)
		}
		return
	}
	testkit.Equal(m.T, "the CID of the record of "+c.URI, simnet.CID([]byte(c.Record)), string(c.CID))
	// A link may have been passed over for a removal that an edit of its collection, further on, has made void.
	if c.Op == record.Update && m.records[c.URI] == "" && m.removalsOf(c.URI) == nil {
		m.T.Fatalf("%s was updated before it was created", c.URI)
	}
	for _, parent := range parentsOf(c.Record) {
		if m.records[parent] == "" && m.removalsOf(parent) == nil {
			m.T.Fatalf("%s came before %s", c.URI, parent)
		}
	}
	m.records[c.URI] = c.Record
	if c.Op == record.Create {
		m.creates[c.URI]++
	}
}

// removalsOf returns all that have ever named a link.
func (m *mirror) removalsOf(uri string) (removals []*world.Doc) {
	for _, removal := range m.Removals {
		if removal.Get("removedLink.uri").Str == uri {
			removals = append(removals, removal)
		}
	}
	return removals
}

// erased holds for a removal that went with its account. The feed does not say which link that frees.
func (m *mirror) erased(removal *world.Doc) bool { return !m.Snapshot().Entry(removal.URI).Exists() }

func (m *mirror) removed(link *world.Doc) bool {
	collection := m.Docs[link.Get("collection.uri").Str]
	if collection == nil {
		return false
	}
	entitled := []string{collection.DID, link.DID}
	if collection.Get("accessType").Str == "CLOSED" {
		entitled = append(collection.Texts("collaborators"), collection.DID)
	}
	return slices.ContainsFunc(m.removalsOf(link.URI), func(removal *world.Doc) bool {
		return slices.Contains(entitled, removal.DID) && !m.erased(removal)
	})
}

func (m *mirror) ready(uri string, ancestors int) bool {
	d := m.Visible(uri)
	missing := func(parent string) bool { return !m.ready(parent, ancestors-1) }
	if d == nil || ancestors < 0 || m.removed(d) || slices.ContainsFunc(m.removalsOf(uri), m.erased) {
		return false
	}
	return !slices.ContainsFunc(parentsOf(d.Raw), missing)
}

func (m *mirror) reason(uri string) index.Absence {
	resolved, err := m.Snapshot().Resolve(uri, "")
	testkit.Must(m.T, err)
	return resolved.Reason
}

// check holds the mirror to the naive model, and returns how many records it compared.
func (m *mirror) check() (compared int) {
	m.readAll()
	for uri := range m.records {
		if d := m.Docs[uri]; d == nil || !m.keepsPaused && (m.Hidden[d.DID] || m.TakenDown[uri]) {
			m.T.Fatalf("the mirror still has %s", uri)
		}
		if m.removalsOf(uri) != nil && m.reason(uri) == semble.Removed {
			m.T.Fatalf("the mirror has %s, which the API calls removed", uri)
		}
	}
	for uri, d := range m.Docs {
		if m.ready(uri, 3) {
			testkit.Equal(m.T, uri, m.records[uri], d.Raw)
			compared++
		}
	}
	return compared
}

func TestAReaderEndsAtTheRightStateHoweverFarBehindItReads(t *testing.T) {
	changes.SetPerScan(t, 2)
	removed := 0
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l := world.NewLibrary(t, seed, semble.Prefix)
			prompt := newMirror(l, l.Changes().Now())
			mirrors := []*mirror{prompt, newMirror(l, l.Changes().Now()), newMirror(l, l.Changes().Now())}
			mirrors[2].keepsPaused = true
			for round := range 30 {
				for range 12 {
					l.Step()
				}
				l.Dispute()
				if l.OneIn(5) {
					l.ChangeStatuses()
				}
				l.Flush()
				if round%10 == 5 {
					l.Reboot()
					mirrors = append(mirrors, newMirror(l, l.Changes().InitialSync()))
				}
				for _, m := range mirrors {
					m.read(world.Pick(l.World, 0, 0, 1, 3, 8, 20, 60))
				}
				prompt.check()
			}
			for _, m := range mirrors {
				m.check()
			}
			l.ShowAll()
			for range 60 {
				l.Step()
			}
			l.Flush()
			for _, m := range append(mirrors, newMirror(l, l.Changes().InitialSync())) {
				if compared := m.check(); compared < 10 {
					t.Errorf("the history left only %d records", compared)
				}
			}
			for _, link := range l.All(l.Link) {
				if prompt.reason(link.URI) == semble.Removed {
					removed++
				}
			}
		})
	}
	if removed < 10 {
		t.Errorf("a weak test: the histories left only %d removed links", removed)
	}
}

func TestEachRecordIsCreatedOnceInWhateverOrderManyArrive(t *testing.T) {
	l := world.NewLibrary(t, 1, semble.Prefix)
	live, behind := newMirror(l, l.Changes().Now()), newMirror(l, l.Changes().Now())
	shelf := world.URIOf(world.Birch, l.Shelf, "late")
	const cards = 1500 // several pages
	changes.SetPerScan(t, 700)
	for i := range cards {
		card := l.Put(world.Alder, l.Card, fmt.Sprint(i), world.URLCard(fmt.Sprint("https://fern.example/", i)))
		l.Put(world.Alder, l.Link, fmt.Sprint(i), world.Link(card.URI, shelf))
	}
	l.Shuffle()
	l.Flush()
	live.readAll()
	testkit.Equal(t, "records before the collection", len(live.records), cards)
	early := newMirror(l, l.Changes().InitialSync())
	early.read(1000)

	l.Put(world.Birch, l.Shelf, "late", world.Shelf("OPEN"))
	l.Flush()
	for _, m := range []*mirror{live, behind, early, newMirror(l, l.Changes().InitialSync())} {
		m.read(cards + 700)
		testkit.Equal(t, "records", m.check(), 2*cards+1)
		for uri, creates := range m.creates {
			testkit.Equal(t, "creates of "+uri, creates, 1)
		}
	}
}
