package ingest

import (
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/time/rate"

	"endorsed/internal/base/lru"
	"endorsed/internal/index"
)

// Limits keep one author from filling the memory or spending the month's
// commands. Zero turns a limit off.
type Limits struct {
	// Records and Bytes cap an author's index.Usage. New records past it are skipped.
	Records, Bytes int
	// Commands is the store commands that an author's live events may cause in a
	// burst. It refills over refill. Events past it wait for a backfill.
	Commands int
}

// DefaultLimits allow one author about an eighth of 256 MB, and a tenth of a free month.
var DefaultLimits = Limits{Records: 50_000, Bytes: 32 << 20, Commands: 50_000}

const (
	refill = 30 * 24 * time.Hour
	// postponement is how long an author who is over budget waits for that backfill.
	postponement = 24 * time.Hour
	// commitCommands is about what a commit costs before it changes any set.
	commitCommands = 5
)

func (l Limits) reached(u index.Usage) bool {
	return l.Records > 0 && u.Rows >= l.Records || l.Bytes > 0 && u.Bytes >= l.Bytes
}

// refusesEdit keeps a record from growing once its author is past the limit.
func (l Limits) refusesEdit(u index.Usage, oldSize, size int) bool {
	return size > oldSize+changeBytes && l.Bytes > 0 && u.Bytes >= l.Bytes
}

// budgets has a token bucket for each recent author. It starts full with the process.
type budgets struct {
	burst   int
	buckets *lru.Cache[syntax.DID, *rate.Limiter]
}

func newBudgets(burst int) *budgets {
	return &budgets{burst, lru.New[syntax.DID, *rate.Limiter](remembered)}
}

func (b *budgets) spent(did syntax.DID, now time.Time) bool {
	bucket, ok := b.buckets.Peek(did)
	return ok && bucket.TokensAt(now) <= 0
}

// charge bills each author for their set changes, and for the commit if they were alone in it.
func (b *budgets) charge(setChanges map[syntax.DID]int, now time.Time) {
	for did, cost := range setChanges {
		cost += commitCommands / len(setChanges)
		if cost == 0 || b.burst == 0 {
			continue
		}
		bucket, ok := b.buckets.Get(did)
		if !ok {
			bucket = rate.NewLimiter(rate.Limit(float64(b.burst)/refill.Seconds()), b.burst)
			b.buckets.Add(syntax.DID(strings.Clone(string(did))), bucket, 1)
		}
		bucket.ReserveN(now, min(cost, b.burst))
	}
}
