package simnet

import (
	"fmt"
	"math"
	"math/rand/v2"
)

const (
	cardNSID  = "network.cosmik.card"
	shelfNSID = "network.cosmik.collection"
	linkNSID  = "network.cosmik.collectionLink"
)

// A library has what it takes to write links that Semble's rules allow.
// Its numbers are places among the live cards or shelves.
type library struct {
	urlCards, open []int
	own            map[string][]int // shelves, by DID
	urlRank        *rand.Zipf
}

// CardURL returns the nth most saved URL of a Mix.
func CardURL(n uint64) string { return fmt.Sprintf("https://journal%d.example/articles/%d", n%500, n) }

// card is a note one time in five.
func card(g *generator, e *entry) object {
	url := CardURL(g.library.urlRank.Uint64())
	if len(g.library.urlCards) > 0 && g.rng.IntN(5) == 0 {
		parent := g.recentCard()
		e.did = parent.did
		content := object{"$type": cardNSID + "#noteContent", "text": g.text(100)}
		return object{"type": "NOTE", "content": content, "url": url, "parentCard": parent.ref(cardNSID)}
	}
	g.library.urlCards = append(g.library.urlCards, len(g.live[cardNSID]))
	metadata := object{"title": g.text(50), "description": g.text(140), "siteName": g.text(10), "retrievedAt": datetime(g.nowUS)}
	return object{"type": "URL", "content": object{"$type": cardNSID + "#urlContent", "url": url, "metadata": metadata}}
}

func shelf(g *generator, e *entry) object {
	place, access := len(g.live[shelfNSID]), "CLOSED"
	if place%3 == 0 {
		access = "OPEN"
		g.library.open = append(g.library.open, place)
	}
	g.library.own[e.did] = append(g.library.own[e.did], place)
	return object{"name": g.text(20), "description": g.text(80), "accessType": access}
}

// link is written by its card's author, into a shelf of their own or an open one.
func link(g *generator, e *entry) object {
	saved := g.recentCard()
	e.did = saved.did
	shelves := g.library.own[e.did]
	if len(shelves) == 0 || g.rng.IntN(2) == 0 {
		shelves = g.library.open
	}
	into, _ := g.strongRef(shelfNSID)
	if len(shelves) > 0 {
		// This gives the kth shelf a share of about 1/k, however many there are by now.
		k := int(math.Pow(float64(len(shelves)+1), g.rng.Float64()))
		into = g.live[shelfNSID][shelves[k-1]].ref(shelfNSID)
	}
	return object{"card": saved.ref(cardNSID), "collection": into, "addedBy": e.did, "addedAt": datetime(g.nowUS)}
}

// removal is written by the link's author, so it counts in their own shelves and in open ones.
func removal(g *generator, e *entry) object {
	removed, target := g.strongRef(linkNSID)
	from := target.body["collection"]
	if from == nil {
		from, _ = g.strongRef(shelfNSID)
	}
	e.did = target.did
	return object{"removedLink": removed, "collection": from, "removedAt": datetime(g.nowUS)}
}

// recentCard returns a URL card, or one that dangles when there is none.
func (g *generator) recentCard() entry {
	places := g.library.urlCards
	if len(places) == 0 {
		_, dangling := g.strongRef(cardNSID)
		return dangling
	}
	return g.live[cardNSID][pick(g, places[max(0, len(places)-500):])]
}
