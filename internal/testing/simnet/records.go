package simnet

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	activityNSID   = "org.hypercerts.claim.activity"
	definitionNSID = "app.certified.badge.definition"
	awardNSID      = "app.certified.badge.award"
	profileNSID    = "app.certified.actor.profile"
)

type object = map[string]any

// kind is one collection: its share of the stream and its record builder.
// The entry passed to build has a nil body on create.
type kind struct {
	nsid   string
	weight int
	build  func(*generator, *entry) object
	life   life
}

// A life is what may happen to a record once it is created.
type life int

const (
	edited    life = iota // updated and deleted
	single                // likewise, and an account has at most one
	unedited              // only deleted
	permanent             // neither, so its place among the live ones never changes
)

var kinds = []kind{
	{activityNSID, 30, activity, edited},
	{"org.hypercerts.collection", 6, collection, edited},
	{definitionNSID, 1, definition, edited},
	{awardNSID, 14, award, edited},
	{"app.certified.badge.response", 7, response, edited},
	{profileNSID, 4, profile, single},
	{"app.certified.graph.follow", 20, follow, edited},
	{"fund.at.endorse", 18, endorse, edited},
}

func activity(g *generator, _ *entry) object {
	contributors := make([]object, 1+g.rng.IntN(4))
	for i := range contributors {
		contributors[i] = object{
			"contributorIdentity": object{"$type": activityNSID + "#contributorIdentity", "identity": g.author()},
			"contributionWeight":  strconv.Itoa(1 + g.rng.IntN(100)),
		}
	}
	return object{
		"title":            g.text(40),
		"shortDescription": g.text(150),
		"description":      object{"$type": "org.hypercerts.defs#descriptionString", "value": g.text(370)},
		"workScope":        object{"$type": activityNSID + "#workScopeString", "scope": g.text(20)},
		"contributors":     contributors,
		"startDate":        datetime(g.nowUS - g.rng.Int64N(365*24*time.Hour.Microseconds())),
		"endDate":          datetime(g.nowUS),
	}
}

func collection(g *generator, _ *entry) object {
	items := make([]object, 1+g.rng.IntN(6))
	for i := range items {
		ref, _ := g.strongRef(activityNSID)
		items[i] = object{"itemIdentifier": ref}
	}
	return object{
		"type":             pick(g, []string{"favorites", "project", "portfolio", "program"}),
		"title":            g.text(30),
		"shortDescription": g.text(100),
		"items":            items,
	}
}

func definition(g *generator, _ *entry) object {
	return object{
		"badgeType":   pick(g, []string{"endorsement", "verification", "participation", "recognition"}),
		"title":       g.text(20),
		"description": g.text(100),
	}
}

func award(g *generator, _ *entry) object {
	badge, _ := g.strongRef(definitionNSID)
	return object{
		"badge":   badge,
		"subject": account(g.subject()),
		"note":    g.text(60),
	}
}

// response is written by the subject of the award it answers.
func response(g *generator, e *entry) object {
	ref := e.body["badgeAward"]
	if e.body == nil {
		var target entry
		ref, target = g.strongRef(awardNSID)
		if subject, ok := target.body["subject"].(object); ok {
			e.did = subject["did"].(string)
		}
	}
	return object{"badgeAward": ref, "response": pick(g, []string{"accepted", "accepted", "accepted", "rejected"})}
}

func profile(g *generator, _ *entry) object {
	return object{"displayName": g.text(12), "description": g.text(120), "website": "https://" + g.host()}
}

func follow(g *generator, _ *entry) object { return object{"subject": g.subject()} }

func endorse(g *generator, _ *entry) object {
	if g.rng.IntN(2) == 0 {
		return object{"uri": g.subject()}
	}
	return object{"uri": g.host()}
}

// strongRef points at a live record of nsid, or dangles when there is none.
func (g *generator) strongRef(nsid string) (object, entry) {
	e := entry{did: g.author(), rkey: TID(startUS), cid: CID([]byte(nsid))}
	if live := g.live[nsid]; len(live) > 0 {
		e = pick(g, live)
	}
	return e.ref(nsid), e
}

func (e entry) uri(nsid string) string { return "at://" + e.did + "/" + nsid + "/" + e.rkey }

func (e entry) ref(nsid string) object { return object{"uri": e.uri(nsid), "cid": e.cid} }

func account(did string) object { return object{"$type": "app.certified.defs#did", "did": did} }

func (g *generator) host() string { return fmt.Sprintf("project%d.example", g.subjectRank.Uint64()) }

func datetime(us int64) string { return time.UnixMicro(us).UTC().Format("2006-01-02T15:04:05.000Z") }

// text returns at least size bytes of Zipf-distributed words.
func (g *generator) text(size int) string {
	s := word(g.wordRank.Uint64())
	for len(s) < size {
		s += " " + word(g.wordRank.Uint64())
	}
	return strings.ToUpper(s[:1]) + s[1:]
}

// word maps a frequency rank to real words first, then to invented rare ones.
func word(rank uint64) string {
	if rank < uint64(len(words)) {
		return words[rank]
	}
	var s strings.Builder
	for ; rank > 0; rank /= uint64(len(syllables)) {
		s.WriteString(syllables[rank%uint64(len(syllables))])
	}
	return s.String()
}

const vocabulary = 20_000

var syllables = strings.Fields("ba ce di fo gu ha ke li mo nu pa re si to vu wa ye zi lo mu")

var words = strings.Fields(`the and of to in for with a on our community project local work
	open data water forest support training impact research land health program restoration
	volunteers public software energy school farmers monitoring climate soil river planted
	trees survey network access report maintained species coastal carbon village solar library
	youth workshop habitat sensors published funding native wetland clinic seeds mapping repair
	documentation biodiversity watershed cooperative nursery translation security audit release
	teachers students harvest drought irrigation compost recycling plastic cleanup reef mangrove
	seagrass pollinator wildlife corridor rangers drone satellite baseline measured verified
	hectares households installed delivered organised reviewed improved protected regional
	indigenous urban rural garden canopy peatland grassland fisheries sanitation vaccine literacy
	mentoring archive protocol compiler accessibility microgrid battery cookstove biochar
	agroforestry reforestation café naïve jalapeño piñon açaí`)
