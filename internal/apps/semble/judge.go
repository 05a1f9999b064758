package semble

import (
	"iter"
	"slices"

	"endorsed/internal/index"
)

// served is the flag of a card, a link or one of Margin's items that has no absence.
const served index.Flag = "served"

// A served link has these flags if its card, or its collection, is Semble's and not
// Margin's. Only those ends are in the lists of cards and collections.
const (
	listsCard       index.Flag = "lists card"
	listsCollection index.Flag = "lists collection"
)

// A judge sets those flags on what one batch of changes can have swayed.
type judge struct {
	library
	set index.SetFlag
	// twins has the pairs with several links that it has dealt with.
	twins map[string]bool
}

// judging calls follow with each distinct key of a batch's changed records.
func (env environment) judging(key func(index.Entry) string, follow func(judge, string)) func(*index.Snapshot, []index.Entry, index.SetFlag) {
	return func(s *index.Snapshot, changed []index.Entry, set index.SetFlag) {
		j := judge{env.at(s), set, map[string]bool{}}
		for _, each := range index.Distinct(changed, key) {
			follow(j, each)
		}
	}
}

func (j judge) card(uri string) {
	if card := j.cards.Get(uri); card.Exists() {
		j.set(card, served, j.cardAbsence(card) == "")
	}
	for note := range j.cards.Linking(parentCard, uri) {
		j.set(note, served, j.cardAbsence(note) == "")
	}
	j.pairsOf(j.links.Linking(ofCard, uri))
}

func (j judge) collection(uri string) {
	j.pairsOf(j.links.Linking(inCollection, uri))
	for item := range j.items.Linking(itemCollection, uri) {
		j.item(item.URI())
	}
}

func (j judge) item(uri string) {
	item := j.items.Get(uri)
	j.set(item, served, !item.Withdrawn())
}

func (j judge) removal(removed string) {
	if link := j.links.Get(removed); link.Exists() {
		j.pair(link.Link(pair))
	}
	j.item(removed)
}

func (j judge) pairsOf(links iter.Seq[index.Entry]) {
	for link := range links {
		j.pair(link.Link(pair))
	}
}

// pair serves, of twin links, the sound one with the lowest key. Keys are times,
// and unlike sortAt they do not depend on which link came here first.
func (j judge) pair(target string) {
	if j.twins[target] {
		return
	}
	links := slices.Collect(j.links.Linking(pair, target))
	if len(links) == 0 {
		return
	}
	if len(links) > 1 {
		j.twins[target] = true
	}
	var first index.Entry
	collection, absence := j.joins(links[0])
	for _, link := range links {
		if absence == "" && (!first.Exists() || index.ByURI(link, first) < 0) && !j.removed(link, collection) {
			first = link
		}
	}
	ownCard := collectionOf(links[0].Link(ofCard)) == j.env.card
	ownCollection := collectionOf(links[0].Link(inCollection)) == j.env.collection
	for _, link := range links {
		j.set(link, served, link == first)
		j.set(link, listsCard, link == first && ownCard)
		j.set(link, listsCollection, link == first && ownCollection)
	}
}
