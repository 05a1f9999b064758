package world

import (
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
)

// A Library is a World with Semble's collections under one prefix.
type Library struct {
	*World
	Card, Shelf, Link, Removal string
	Written                    map[string]bool
	Removals                   []*Doc // deleted ones too
}

func NewLibrary(t *testing.T, seed uint64, prefix string) *Library {
	catalog := nodetest.CatalogOf(app.Choice{}, apps.All(prefix)...)
	return &Library{
		World: NewWorldOf(t, seed, catalog), Written: map[string]bool{},
		Card: prefix + ".card", Shelf: prefix + ".collection", Link: prefix + ".collectionLink", Removal: prefix + ".collectionLinkRemoval",
	}
}

func URLCard(url string) Object { return Object{"type": "URL", "content": Object{"url": url}} }

func Note(parent any) Object {
	return Object{"type": "NOTE", "content": Object{"text": "Worth a look"}, "parentCard": parent, "url": "https://fern.example/0"}
}

func Shelf(access string, collaborators ...string) Object {
	return Object{"name": "Reading", "accessType": access, "collaborators": collaborators}
}

// Neither a link nor a removal needs a createdAt, so their sortAt follows their arrival.
func Link(card, shelf string) Object {
	return Object{"card": Ref(card), "collection": Ref(shelf), "addedBy": Alder, "addedAt": Stamp(Start), "createdAt": nil}
}

func Removal(link, shelf string) Object {
	return Object{"removedLink": Ref(link), "collection": Ref(shelf), "removedAt": Stamp(Start), "createdAt": nil}
}

func (l *Library) Step() {
	anyone := func() string { return Pick(l.World, Alder, Birch, Cedar) }
	did := anyone()
	card := URIOf(Pick(l.World, did, did, did, did, anyone()), l.Card, Pick(l.World, "0", "0", "1", "1", "2", "3", "unseen"))
	collection := URIOf(anyone(), l.Shelf, Pick(l.World, "0", "0", "0", "1", "1", "unseen"))
	var d *Doc
	switch l.Random.IntN(12) {
	case 0, 1:
		d = l.Put(did, l.Card, l.AnyKey(3), URLCard("https://fern.example/"+l.AnyKey(2)))
	case 2:
		d = l.Put(did, l.Card, Pick(l.World, "3", "4", "5"), Note(Pick[any](l.World, Ref(card), Ref(card), Ref(card), nil)))
	case 3, 4:
		d = l.Put(did, l.Shelf, l.AnyKey(2), Shelf(Pick(l.World, "OPEN", "CLOSED"), Some(l.World, 3, anyone)...))
	case 5:
		d = l.Put(did, l.Removal, simnet.TID(l.Tick()), Removal(URIOf(anyone(), l.Link, l.AnyKey(25)), collection))
		l.Removals = append(l.Removals, d)
	default:
		d = l.Put(did, l.Link, l.AnyKey(25), Link(card, collection))
	}
	l.Written[d.URI] = true
	if l.OneIn(7) || d.NSID == l.Removal && l.OneIn(2) {
		l.Remove(d.URI)
	}
}

// Dispute has someone try to remove a link that exists, which Step seldom does.
func (l *Library) Dispute() {
	links := l.All(l.Link)
	if links == nil {
		return
	}
	link := Pick(l.World, links...)
	d := l.Put(Pick(l.World, Alder, Birch, Cedar), l.Removal, simnet.TID(l.Tick()), Removal(link.URI, link.Get("collection.uri").Str))
	l.Removals, l.Written[d.URI] = append(l.Removals, d), true
	if l.OneIn(3) {
		l.Remove(d.URI)
	}
}
