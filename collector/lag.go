package collector

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const (
	// witnesses is how many accounts' last events a host's lag is judged by.
	witnesses = 15
	// lagStep is coarse, so that a host on time never changes the stored lag.
	lagStep = time.Minute
)

var witnessSeed = maphash.MakeSeed()

// A witness is the last event of one account.
type witness struct {
	account  uint64 // a hash, since the DID would pin its frame
	happened int64
	late     int64 // by how much it arrived after that
}

// A gauge judges how far a host runs behind the network, which its own clock does not show.
type gauge struct{ recent []witness }

// hear takes an event's own time, unless that lies in the future or further back than any relay
// replays, as a counter does.
func (g *gauge) hear(did syntax.DID, happened, arrived int64) {
	if happened < arrived-record.Retention.Microseconds() || happened > arrived+lagStep.Microseconds() {
		return
	}
	account := maphash.String(witnessSeed, string(did))
	g.recent = slices.DeleteFunc(g.recent, func(w witness) bool { return w.account == account })
	if len(g.recent) == witnesses {
		g.recent = slices.Delete(g.recent, 0, 1)
	}
	g.recent = append(g.recent, witness{account, happened, arrived - happened})
}

// lag is how far before cursor the median witness happened, which a few odd clocks
// cannot sway. A thin stream is not a late one, so some witness must have been that late.
func (g *gauge) lag(cursor int64) int64 {
	step := lagStep.Microseconds()
	ages, latest := make([]int64, 0, witnesses), int64(0)
	for _, w := range g.recent {
		ages, latest = append(ages, cursor-w.happened), max(latest, w.late)
	}
	if latest < step {
		return 0
	}
	slices.Sort(ages)
	// A tie goes to the longer rewind, unless that would cost a backfill.
	age := ages[len(ages)/2]
	if age > window.Microseconds() {
		age = ages[(len(ages)-1)/2]
	}
	return max(0, min(age, latest)) / step * step
}
