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
// while the PDS may still catch up, the row is kept and the visit fails, to be tried again.
const (
	usualLag = 15 * time.Minute
	// shortLag is waited out within a visit, from the time at which the row was stored.
	shortLag = 10 * time.Second
)

var errBehind = errors.New("the PDS is behind the stream")

// isTime tells a rev from a counter and from a clock that runs ahead.
func isTime(rev syntax.TID) bool {
	return rev.Time().Year() >= 2000 && time.Until(rev.Time()) < record.ClockSkew
}

// sentLately reports whether the PDS may yet list a row that it has sent. It will not if its
// revs have changed their kind, or if it has since sent a resync or a lower rev.
func (l *listing) sentLately(row record.Version) bool {
	sent := time.UnixMicro(row.IndexedAt)
	disowned := time.UnixMicro(l.before.Task.DesyncedAt).Sub(sent) > time.Millisecond
	if isTime(row.Rev) && row.Rev.Time().Before(sent) {
		sent = row.Rev.Time()
	}
	return time.Since(sent) < cmp.Or(l.Lag, usualLag) && !l.moved() && !disowned && isTime(row.Rev) == isTime(l.head.Rev)
}

// ahead reports whether any row has a rev above the repo's, and when the latest of them that was sent lately was stored.
func (l *listing) ahead() (found bool, stored int64) {
	for _, row := range l.unseen {
		found = found || row.Rev > l.head.Rev
		if row.Rev > l.head.Rev && l.sentLately(row) {
			stored = max(stored, row.IndexedAt)
		}
	}
	return found, stored
}

// checkRewind finds out whether the repo's revs have gone back. They have if its current
// PDS, asked after the rows were read, gives a rev below theirs or the last listing's.
func (l *listing) checkRewind(ctx context.Context) error {
	rowsAhead, _ := l.ahead()
	wasAhead := func() bool { return max(l.before.Sync.Rev, l.before.Erased) > l.head.Rev }
	if !rowsAhead && !wasAhead() {
		return nil
	}
	if !l.fresh {
		if err := l.resolveFresh(ctx); err != nil {
			return err
		}
	}
	for {
		if err := l.readHead(ctx); err != nil || l.unavailable() {
			return err
		}
		rowsAhead, stored := l.ahead()
		l.behind = stored != 0
		l.rewound = !l.behind && (rowsAhead || wasAhead())
		if time.Since(time.UnixMicro(stored)) > min(shortLag, cmp.Or(l.Lag, usualLag)) {
			return nil
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// overrule stamps a listed write, and reports whether it is needed in the place of a row.
func (l *listing) overrule(write *record.Write, row record.Version) bool {
	write.Rev = l.head.Rev
	switch {
	case row.Rev > write.Rev:
		write.Overrules = row.Rev
		return l.rewound // even for the same content, or the next edit would lose to the row
	case row.Rev == write.Rev && row.CID != write.CID && row.Streamed && l.before.Task.Repo != record.Desynced && l.sentLately(row):
		l.tied = true
		return false
	}
	return row.CID != write.CID || write.Repairs
}

// lags reports whether the listing was behind. One that was tied is not if the repo has been written to meanwhile.
func (l *listing) lags(ctx context.Context) bool {
	if l.behind || !l.tied {
		return l.behind
	}
	head, err := l.Network.Repo(l.account).Head(ctx)
	return err != nil || head.Rev <= l.head.Rev
}
