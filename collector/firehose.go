package collector

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"
)

// A firehose is the stream of a PDS or a relay. It is read as one more kind of host, with three differences.
//
// It cannot replay from a time. Without a seq of its own it is read from its oldest event, and if the store
// has followed anything before, that is a gap. So is leaving it, since it may have had only a few accounts.
//
// A PDS that is wiped numbers its events from 1 again, and says FutureCursor only until it has passed our seq.
// So each connection asks for the last event once more, and starts over unless it gets that. To tell, a firehose's
// seq is kept with check digits from its event's time. It still only rises, as lazy progress must.
//
// It may have nothing to say for days. So the cursor also moves when it answers a ping after a lull.

// FirehosePath ends the URL of a firehose.
const FirehosePath = "/xrpc/com.atproto.sync.subscribeRepos"

// firehoseIDs is added to the id of a firehose, so that a stored id shows its kind.
const firehoseIDs = 1 << 33

// checks is a prime, so that times in whole seconds or milliseconds use them all.
const checks = 65521

// addCheck leaves a message without a seq as it is.
func (m *message) addCheck() {
	if m.seq != 0 {
		m.seq = m.seq*checks + m.timeUS%checks
	}
}

// ErrNotAlone refuses a list in which a firehose could stand in for a host that has other accounts.
var ErrNotAlone = errors.New("a firehose must be the only URL, since no other host has its accounts and sequence numbers")

// IsFirehose reports whether an address is that of a firehose.
func IsFirehose(address *url.URL) bool {
	return strings.HasSuffix(strings.TrimSuffix(address.Path, "/"), FirehosePath)
}

// losesItsPlace reports whether h cannot go on from p, because one of the two is a firehose's.
func (p *position) losesItsPlace(h *host) bool {
	if h.dialect == firehose {
		return p.seq == 0 && p.cursor != 0
	}
	return p.source >= firehoseIDs
}

// caughtUp notes that the firehose has sent all that it has, unless that could not be read.
// The cursor stays a little behind, so that an event which is on its way does not pass for a replay.
func (r *jetstreamRun) caughtUp(ctx context.Context, opened time.Time) error {
	now, awaited := time.Now(), !r.heard && r.bySeq()
	switch {
	case r.Status().Fault != "", awaited && now.Sub(opened) < r.pace.orUsual().first:
		return nil
	case awaited:
		return errOtherSeqs
	}
	m := message{seq: r.position.seq}
	m.timeUS = max(r.position.cursor, now.Add(-rewind).UnixMicro())
	r.position.gauge, r.gaps.open = gauge{}, false
	if err := submit(ctx, r.Sink, r.position.advance(r.host(), &m, now)...); err != nil {
		return err
	}
	r.update(func(s *Status) { s.Cursor = r.position.cursor })
	return nil
}
