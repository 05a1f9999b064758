package backfill

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A row may have a higher rev than its repo for two reasons. The repo's revs have gone back, as after
// a restore, and then the listing must win. Or the PDS lags its own stream, and then it must not. So
// while the PDS may still catch up, the row is kept and the resync fails, to be tried again.
const (
	usualLag = 15 * time.Minute
	// shortLag is waited out within a resync, from the time at which the row was stored.
	shortLag = 10 * time.Second
)

var errBehind = errors.New("the PDS is behind the stream")

// isTime tells a rev from a counter and from a clock that runs ahead.
func isTime(rev syntax.TID) bool {
	return rev.Time().Year() >= 2000 && time.Until(rev.Time()) < record.ClockSkew
}

// sentLately reports whether the PDS may yet list a row that it has sent. It will not if its
// revs have changed their kind, or if it has since sent a resync or a lower rev.
func (r *resync) sentLately(row record.Version) bool {
	sent := time.UnixMicro(row.IndexedAt)
	disowned := time.UnixMicro(r.before.Task.DesyncedAt).Sub(sent) > time.Millisecond
	if isTime(row.Rev) && row.Rev.Time().Before(sent) {
		sent = row.Rev.Time()
	}
	return time.Since(sent) < cmp.Or(r.runner.Lag, usualLag) && !r.moved() && !disowned && isTime(row.Rev) == isTime(r.head.Rev)
}

// ahead reports whether any row has a rev above the repo's, and when the latest of them that was sent lately was stored.
func (r *resync) ahead() (found bool, stored int64) {
	for _, row := range r.listing.unseen {
		found = found || row.Rev > r.head.Rev
		if row.Rev > r.head.Rev && r.sentLately(row) {
			stored = max(stored, row.IndexedAt)
		}
	}
	return found, stored
}

// checkRewind finds out whether the repo's revs have gone back. They have if its current
// PDS, asked after the rows were read, gives a rev below theirs or the last listing's.
func (r *resync) checkRewind(ctx context.Context) error {
	rowsAhead, _ := r.ahead()
	wasAhead := func() bool { return max(r.before.Sync.Rev, r.before.Erased) > r.head.Rev }
	if !rowsAhead && !wasAhead() {
		return nil
	}
	if !r.fresh {
		if err := r.resolveFresh(ctx); err != nil {
			return err
		}
	}
	for {
		if err := r.readHead(ctx); err != nil || r.inactive() {
			return err
		}
		rowsAhead, stored := r.ahead()
		r.listing.behind = stored != 0
		r.listing.rewound = !r.listing.behind && (rowsAhead || wasAhead())
		if time.Since(time.UnixMicro(stored)) > min(shortLag, cmp.Or(r.runner.Lag, usualLag)) {
			return nil
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// overrule stamps a listed write, and reports whether it is needed instead of a row.
func (r *resync) overrule(write *record.Write, row record.Version) bool {
	write.Rev = r.head.Rev
	switch {
	case row.Rev > write.Rev:
		write.Overrules = row.Rev
		return r.listing.rewound // even for the same content, or the next edit would lose to the row
	case row.Rev == write.Rev && row.CID != write.CID && row.Streamed && r.before.Task.Repo != record.Desynced && r.sentLately(row):
		r.listing.tied = true
		return false
	}
	return row.CID != write.CID || write.Repairs
}

// lags reports whether the listing was behind. One that was tied is not if the repo has been written to meanwhile.
func (r *resync) lags(ctx context.Context) bool {
	if r.listing.behind || !r.listing.tied {
		return r.listing.behind
	}
	head, err := r.repo().Head(ctx)
	return err != nil || head.Rev <= r.head.Rev
}
