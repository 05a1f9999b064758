package changes_test

import (
	"slices"
	"testing"

	"endorsed/internal/apps/semble"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

// A scene is Alder's collection, in which Birch has put a card.
type scene struct {
	*Library
	card, shelf, link string
}

func newScene(t *testing.T) scene {
	l := NewLibrary(t, 0, semble.Prefix)
	s := scene{l, URIOf(Birch, l.Card, "card"), URIOf(Alder, l.Shelf, "shelf"), URIOf(Birch, l.Link, "link")}
	s.putCard()
	s.putShelf("OPEN")
	l.Put(Birch, l.Link, "link", Link(s.card, s.shelf))
	l.Flush()
	return s
}

func (s scene) putCard() { s.Put(Birch, s.Card, "card", URLCard("https://fern.example")) }

func (s scene) putShelf(access string, collaborators ...string) {
	s.Put(Alder, s.Shelf, "shelf", Shelf(access, collaborators...))
}

func (s scene) removeAs(did string) string {
	return s.Put(did, s.Removal, "removal", Removal(s.link, s.shelf)).URI
}

// follower returns a reader that has had a whole snapshot.
func (s scene) follower() *mirror {
	s.Flush()
	m := newMirror(s.Library, s.Changes().InitialSync())
	m.readAll()
	return m
}

// hears takes one event to a connection, so that every ID has to resume the feed.
func (m *mirror) hears(want ...string) {
	m.T.Helper()
	m.Flush()
	m.heard = nil
	for m.id != m.Changes().Now().String() {
		m.read(1)
	}
	testkit.Equal(m.T, "the events", m.heard, want)
}

func (s scene) initialSyncIs(want ...string) {
	s.T.Helper()
	s.Flush()
	newMirror(s.Library, s.Changes().InitialSync()).hears(want...)
}

func TestARemovedLinkIsLeftOutOfAnInitialSyncAndDeletedForThoseWhoHaveIt(t *testing.T) {
	for name, test := range map[string]struct {
		history func(scene)
		then    []string
	}{
		"by the owner":  {history: func(s scene) { s.removeAs(Alder) }},
		"by its author": {history: func(s scene) { s.removeAs(Birch) }},
		"and the removal is deleted": {
			func(s scene) { s.Remove(s.removeAs(Alder)) },
			[]string{"delete removal author"},
		},
		"and the removal is taken down": {
			func(s scene) {
				removal := s.removeAs(Alder)
				s.Flush()
				s.SetTakedown(removal, true)
			},
			[]string{"delete removal inactive"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			m := s.follower()
			test.history(s)
			s.initialSyncIs("create card", "create shelf")
			m.hears(append([]string{"delete link removed"}, test.then...)...)
		})
	}
}

func TestAStrangersRemovalIsOnlyARecord(t *testing.T) {
	s := newScene(t)
	m := s.follower()
	s.removeAs(Cedar)
	m.hears("create removal")
	s.initialSyncIs("create card", "create shelf", "create link", "create removal")
}

func TestARemovalMayLandAnywhereInAnInitialSync(t *testing.T) {
	for taken := range 4 {
		s := newScene(t)
		m := newMirror(s.Library, s.Changes().InitialSync())
		m.read(taken)
		s.removeAs(Alder)
		s.Reboot()
		m.hears(slices.Concat([]string{"create card", "create shelf"}[min(taken, 2):], []string{"delete link removed"})...)
	}
}

func TestALateParentBringsNoRemovedLink(t *testing.T) {
	s := newScene(t)
	s.Remove(s.card)
	s.removeAs(Alder)
	m := s.follower()
	s.putCard()
	m.hears("create card", "delete link removed")
}

// An app may pass over the deletes of a hidden account, and then still has the link.
func TestALinkIsRemovedWhileAnAccountIsHiddenAndStaysAway(t *testing.T) {
	for did, parent := range map[string]string{Alder: "shelf", Birch: "card"} {
		s := newScene(t)
		m := s.follower()
		s.removeAs(Alder)
		s.Flush()
		s.SetStatus(did, "deactivated")
		s.Flush()
		m.read(1)
		testkit.Equal(t, "the first event", m.heard[len(m.heard)-1], "delete link removed")
		m.readAll()
		s.SetStatus(did, "")
		m.hears("create "+parent, "delete link removed")
	}
}

func TestAnEditOfACollectionDecidesWhetherARemovalCounts(t *testing.T) {
	s := newScene(t)
	s.Put(Birch, s.Card, "other", URLCard("https://moss.example"))
	s.Put(Birch, s.Link, "undisputed", Link(URIOf(Birch, s.Card, "other"), s.shelf))
	s.removeAs(Cedar)
	m := s.follower()
	s.putShelf("CLOSED", Birch, Cedar)
	m.hears("update shelf", "delete link removed")
	s.putShelf("CLOSED", Birch)
	m.hears("update shelf", "create link", "create removal")
}

func TestALinkThatMovesToWhereItIsRemovedIsDeleted(t *testing.T) {
	s := newScene(t)
	s.removeAs(Cedar)
	theirs := s.Put(Cedar, s.Shelf, "theirs", Shelf("OPEN"))
	m := s.follower()
	s.Put(Birch, s.Link, "link", Link(s.card, theirs.URI))
	m.hears("delete link removed")
}

func TestMarginsItemIsRemovedAsALinkIs(t *testing.T) {
	s := newScene(t)
	bookmark := s.Put(Birch, "at.margin.bookmark", "bookmark", Object{"source": "https://moss.example"})
	item := s.Put(Birch, "at.margin.collectionItem", "item", Object{"annotation": bookmark.URI, "collection": s.shelf})
	m := s.follower()
	s.Put(Cedar, s.Removal, "void", Removal(item.URI, s.shelf))
	m.hears("create void")
	s.Put(Alder, s.Removal, "removal", Removal(item.URI, s.shelf))
	m.hears("delete item removed")
	s.initialSyncIs("create bookmark", "create card", "create shelf", "create link")
}
