package backfill

import (
	"context"
	"errors"
	"time"

	"endorsed/internal/record"
)

// A PDS may lag its own stream. It has shortLag to catch up, or longLag if the visit can be
// repeated and nothing else suggests a rewind. After that its listing overrules the stream.
const shortLag, longLag = 2 * time.Second, time.Minute

var errBehind = errors.New("the PDS is behind the stream")

// ahead returns when the latest row with a rev above the repo's was stored, and whether there is one.
func (l *listing) ahead() (stored time.Time, found bool) {
	for _, row := range l.unseen {
		if row.Rev > l.head.Rev {
			stored, found = time.UnixMicro(max(row.IndexedAt, stored.UnixMicro())), true
		}
	}
	return stored, found
}

// checkRewind finds out whether the repo's revs have gone back. They have if its current
// PDS, asked after the rows were read, gives a rev below theirs or the last listing's.
func (l *listing) checkRewind(ctx context.Context) error {
	stored, rowsAhead := l.ahead()
	wasAhead := max(l.before.Sync.Rev, l.before.Erased) > l.head.Rev
	if !rowsAhead && !wasAhead {
		return nil
	}
	asked := l.account.PDS
	if !l.fresh {
		if err := l.resolveFresh(ctx); err != nil {
			return err
		}
	}
	expected := wasAhead || l.moved() || l.account.PDS != asked || l.before.Owed&record.OweListing != 0
	if !expected && l.patient && time.Since(stored) < longLag {
		return nil
	}
	if !l.moved() {
		select {
		case <-time.After(min(shortLag, shortLag-time.Since(stored))):
		case <-ctx.Done():
		}
	}
	err := l.readHead(ctx)
	_, rowsAhead = l.ahead()
	l.rewound = rowsAhead || wasAhead
	return err
}

// overrule stamps a listed write, and reports whether it is needed in the place of a row.
func (l *listing) overrule(write *record.Write, row record.Held) bool {
	write.Rev = l.head.Rev
	if row.Rev <= write.Rev {
		return row.CID != write.CID
	}
	write.Overrules = row.Rev
	l.behind = l.behind || !l.rewound && row.CID != write.CID
	return l.rewound // even for the same content, or the next edit would lose to the row
}
