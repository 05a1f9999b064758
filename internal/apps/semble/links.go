package semble

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app/seq"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The absences that Semble adds.
const (
	Waiting      index.Absence = "waiting" // its card or collection has not been seen
	Removed      index.Absence = "removed" // by a removal record
	NotPermitted index.Absence = "not_permitted"
	Superseded   index.Absence = "superseded" // an older link joins the same card and collection
)

// A library is an environment's records in one snapshot.
type library struct {
	env                                        environment
	snapshot                                   *index.Snapshot
	cards, collections, links, removals, items *index.Table
}

func (env environment) at(s *index.Snapshot) library {
	return library{env, s, s.Table(env.card), s.Table(env.collection), s.Table(env.link), s.Table(env.removal), s.Table(marginItem)}
}

// target returns the record that another hangs from, or the reason why that other is not served without it.
// It is among Semble's own, unless it is in one of the given collections of Margin.
func (l library) target(uri string, among *index.Table, margin ...syntax.NSID) (index.Entry, index.Absence) {
	if nsid := collectionOf(uri); slices.Contains(margin, nsid) {
		among = l.snapshot.Table(nsid)
	}
	switch e := among.Get(uri); {
	case e.Exists():
		return e, ""
	case among.Contains(uri):
		return e, index.Cascade
	default:
		return e, Waiting
	}
}

func collectionOf(uri string) syntax.NSID { return record.Ref{URI: uri}.Collection() }

// urlCard is target for the card that a record links at a path, since nothing may hang from a note.
// Semble takes Margin's bookmarks for URL cards, in both of their forms.
func (l library) urlCard(from index.Entry, path record.Path) (index.Entry, index.Absence) {
	card, absence := l.target(from.Link(path), l.cards, marginBookmark, marginNote)
	if !card.Exists() {
		return card, absence
	}
	switch nsid := card.Collection().NSID; {
	case nsid == marginNote && card.Text("motivation") != "bookmarking":
		return index.Entry{}, index.InvalidBecause(fmt.Sprintf(`property %q names a note whose motivation is not "bookmarking"`, path))
	case nsid == l.env.card && card.Text("type") != "URL":
		return index.Entry{}, index.InvalidBecause(fmt.Sprintf(`property %q names a card whose type is not "URL"`, path))
	}
	return card, ""
}

func (l library) cardAbsence(card index.Entry) index.Absence {
	if !isNote(card) || card.Link(parentCard) == "" {
		return ""
	}
	_, absence := l.urlCard(card, parentCard)
	return absence
}

func (l library) linkAbsence(link index.Entry) index.Absence {
	collection, absence := l.joins(link)
	switch {
	case absence != "" || isServed(link):
		return absence
	case l.removed(link, collection):
		return Removed
	}
	return Superseded
}

func itemAbsence(item index.Entry) index.Absence {
	if isServed(item) {
		return ""
	}
	return Removed
}

// joins returns a link's collection, or why no link of its author can put its card there.
func (l library) joins(link index.Entry) (index.Entry, index.Absence) {
	card, cardAbsence := l.urlCard(link, ofCard)
	collection, collectionAbsence := l.target(link.Link(inCollection), l.collections, marginCollection)
	switch author := link.DID(); {
	case collectionAbsence == index.Cascade:
		return collection, index.Cascade
	case !card.Exists() || !collection.Exists():
		return collection, cmp.Or(cardAbsence, collectionAbsence)
	case card.DID() != author || !isOpen(collection) && !manages(author, collection):
		return collection, NotPermitted
	}
	return collection, ""
}

// removed counts a removal's tombstone too.
func (l library) removed(link, collection index.Entry) bool {
	for removal := range l.removals.AllLinking(removedLink, link.URI()) {
		if mayRemove(removal.DID(), link, collection) {
			return true
		}
	}
	return false
}

// withdrawn is removed for a link, or one of Margin's items, that names its collection at a path. Semble
// refuses a removal by anyone but the card's owner, but it does take a delete of the link.
// A hidden collection counts, since Semble keeps it.
func (env environment) withdrawn(path record.Path) func(index.Entry) bool {
	return func(link index.Entry) bool {
		collection := link.Snapshot().Undeleted(link.Link(path))
		return collection.Exists() && env.at(link.Snapshot()).removed(link, collection)
	}
}

func mayRemove(did string, link, collection index.Entry) bool {
	return manages(did, collection) || isOpen(collection) && did == link.DID()
}

func isOpen(collection index.Entry) bool { return collection.Text("accessType") == "OPEN" }

// manages reports whether an account is the collection's owner, or a collaborator of a closed one.
func manages(did string, collection index.Entry) bool {
	return did == collection.DID() || !isOpen(collection) && collection.LinksTo(collaborator, did)
}

// pairOf is the target that all links between one card and one collection share.
func pairOf(card, collection string) string {
	sum := sha256.Sum256([]byte(card + " " + collection))
	return string(sum[:16])
}

// across is the filter for the records of a collection that are at the other end of served links.
// A collection may have very many cards. So the probe counts them by their links' flags, and
// lets a page test the newest cards one by one, where find would read every link first.
func (env environment) across(from, to record.Path, nsid syntax.NSID, name, description string) index.Filter {
	find := func(s *index.Snapshot, uris []string) iter.Seq[index.Entry] {
		links, ends := s.Table(env.link), s.Table(nsid)
		linking := seq.Each(uris, func(uri string) iter.Seq[index.Entry] { return links.Linking(from, uri) })
		return seq.Map(seq.Filter(linking, isServed), func(link index.Entry) index.Entry { return ends.Get(link.Link(to)) })
	}
	listing := listsCollection
	if to == ofCard {
		listing = listsCard
	}
	probe := func(s *index.Snapshot, uri string) (int, func(index.Entry) bool) {
		links := s.Table(env.link)
		return links.CountLinking(from, uri, listing), func(end index.Entry) bool {
			card, collection := uri, end.URI()
			if from == inCollection {
				card, collection = collection, card
			}
			for link := range links.Linking(pair, pairOf(card, collection)) {
				if isServed(link) {
					return true
				}
			}
			return false
		}
	}
	return index.Filter{Name: name, Description: description, Type: index.ByKey, Find: find, Probe: probe}
}

// served is the flag of a card, a link or one of Margin's items that has no absence.
const served index.Flag = "served"

func isServed(e index.Entry) bool { return e.Has(served) }

// A served link has these flags if its card, or its collection, is Semble's and not
// Margin's. Only those ends are in the lists of cards and collections.
const (
	listsCard       index.Flag = "lists card"
	listsCollection index.Flag = "lists collection"
)

// A reflagger sets those flags on all that one batch can have affected. A change to a
// card, a collection or a removal leads to links, and each link leads to its pair: all
// the links between its card and its collection, of which one at most is served.
type reflagger struct {
	library
	set index.SetFlag
	// twins has the pairs of several links that are done, or a batch of twins would take quadratic time.
	twins map[string]bool
}

// reflagging calls follow with each distinct key of a batch's changed records.
func (env environment) reflagging(key func(index.Entry) string, follow func(reflagger, string)) func(*index.Snapshot, []index.Entry, index.SetFlag) {
	return func(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
		r := reflagger{env.at(s), set, map[string]bool{}}
		for _, each := range index.Distinct(changed, key) {
			follow(r, each)
		}
	}
}

func (r reflagger) card(uri string) {
	if card := r.cards.Get(uri); card.Exists() {
		r.set(card, served, r.cardAbsence(card) == "")
	}
	for note := range r.cards.Linking(parentCard, uri) {
		r.set(note, served, r.cardAbsence(note) == "")
	}
	r.pairsOf(r.links.Linking(ofCard, uri))
}

func (r reflagger) collection(uri string) {
	r.pairsOf(r.links.Linking(inCollection, uri))
	for item := range r.items.Linking(itemCollection, uri) {
		r.item(item.URI())
	}
}

func (r reflagger) item(uri string) {
	item := r.items.Get(uri)
	r.set(item, served, !item.Withdrawn())
}

func (r reflagger) removal(removed string) {
	if link := r.links.Get(removed); link.Exists() {
		r.pair(link.Link(pair))
	}
	r.item(removed)
}

func (r reflagger) pairsOf(links iter.Seq[index.Entry]) {
	for link := range links {
		r.pair(link.Link(pair))
	}
}

// pair serves, of twin links, the permitted one with the lowest key. Keys are times,
// and unlike sortAt they do not depend on which link came here first.
func (r reflagger) pair(target string) {
	if r.twins[target] {
		return
	}
	links := slices.Collect(r.links.Linking(pair, target))
	if len(links) == 0 {
		return
	}
	if len(links) > 1 {
		r.twins[target] = true
	}
	var first index.Entry
	collection, absence := r.joins(links[0])
	for _, link := range links {
		if absence == "" && (!first.Exists() || index.ByURI(link, first) < 0) && !r.removed(link, collection) {
			first = link
		}
	}
	ownCard := collectionOf(links[0].Link(ofCard)) == r.env.card
	ownCollection := collectionOf(links[0].Link(inCollection)) == r.env.collection
	for _, link := range links {
		r.set(link, served, link == first)
		r.set(link, listsCard, link == first && ownCard)
		r.set(link, listsCollection, link == first && ownCollection)
	}
}
