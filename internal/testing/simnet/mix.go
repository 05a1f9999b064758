package simnet

import (
	"bytes"
	"math/rand/v2"
	"slices"
)

// mixKinds has every collection, so that no list is measured empty. The weights are in thousandths.
var mixKinds = []kind{
	{activityNSID, 180, activity, edited},
	{"org.hypercerts.collection", 35, collection, edited},
	{definitionNSID, 6, definition, edited},
	{awardNSID, 90, award, edited},
	{"app.certified.badge.response", 45, response, edited},
	{profileNSID, 20, profile, single},
	{"app.certified.graph.follow", 120, follow, edited},
	{"fund.at.endorse", 80, endorse, edited},
	{"fund.at.graph.endorse", 40, graphEndorse, edited},
	{cardNSID, 160, card, permanent},
	{shelfNSID, 12, shelf, permanent},
	{linkNSID, 130, link, unedited},
	{"network.cosmik.collectionLinkRemoval", 3, removal, permanent},
	{receiptNSID, 45, receipt, permanent},
	{"app.bsky.actor.profile", 5, profile, single},
	{"app.certified.actor.organization", 1, organization, single},
	{"app.certified.temp.graph.endorsement", 4, tempEndorsement, edited},
	{"org.hyperboards.board", 4, board, edited},
	{"org.hypercerts.claim.contributorInformation", 5, contributor, edited},
	{"org.hypercerts.context.attachment", 5, attachment, edited},
	{"org.hypercerts.context.evaluation", 5, evaluation, edited},
	{"org.hypercerts.context.measurement", 5, measurement, edited},
}

// LabelValues are the values of a Mix's labels.
var LabelValues = []string{"high-quality", "standard", "draft", "likely-test"}

// A Mix is an endless stream like Generate's, over the collections of every app.
// Equal arguments give identical bytes.
type Mix struct{ g *generator }

// NewMix starts a stream by at least two actors.
func NewMix(seed uint64, actors int) Mix {
	g := newGenerator(seed, actors)
	g.kinds = mixKinds
	g.library = library{own: map[string][]int{}, urlRank: rand.NewZipf(g.rng, 1.01, 20, 1_000_000)}
	return Mix{g}
}

// Next returns a frame with no spare capacity, since a caller may keep a million.
func (m Mix) Next() []byte { return bytes.Clone(m.g.next().encode()) }

// Records counts the records that the frames so far have left.
func (m Mix) Records() (total int) {
	for _, live := range m.g.live {
		total += len(live)
	}
	return total
}

// Shelves returns the URIs of Semble's open collections. The first are the largest.
func (m Mix) Shelves() (uris []string) {
	for _, i := range m.g.library.open {
		uris = append(uris, m.g.live[shelfNSID][i].uri(shelfNSID))
	}
	return uris
}

// Labels returns a label for every second activity, every tenth card and every tenth account so far.
func (m Mix) Labels() (labels []Label) {
	add := func(uri string) {
		labels = append(labels, Label{URI: uri, Val: LabelValues[len(labels)%len(LabelValues)], CTS: datetime(startUS)})
	}
	for some := range slices.Chunk(m.g.live[activityNSID], 2) {
		add(some[0].uri(activityNSID))
	}
	for some := range slices.Chunk(m.g.live[cardNSID], 10) {
		add(some[0].uri(cardNSID))
	}
	for some := range slices.Chunk(m.g.actors, 10) {
		add(some[0])
	}
	return labels
}
