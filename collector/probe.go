package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
)

// ErrSilent is a probe's verdict on a socket that stays open and sends nothing, as a quiet host and many a wrong URL do.
var ErrSilent = errors.New("it accepts a connection but has sent nothing, so it may not be a stream of events")

// Probe subscribes to the first host, and fails unless that sends an event. It needs no sink.
func (j *Jetstream) Probe(ctx context.Context) error {
	hosts, err := subscriptions(j.URLs, j.Collections)
	if err != nil {
		return err
	}
	h, decoder, dialer := &hosts[0], newDecoder(), dialer{userAgent: j.UserAgent, pace: j.pace.orUsual()}
	if h.dialect == firehose { // a PDS may have only old events
		h.address = *h.at(0)
	}
	return dialer.probe(ctx, h.address, dialer.pace.first, func(frame []byte) (bool, error) {
		_, err := decoder.readFrom(h, frame, time.Now())
		switch {
		case err == nil, errors.Is(err, errOutdated):
			return err == nil, nil
		case errors.As(err, new(complaint)):
			return true, err
		}
		return false, fmt.Errorf("%w: %w", errGarbled, err)
	})
}

// Probe finds the labeler's key and endpoint, and reads its history for a short
// while. It fails if that would leave a Fault. It needs no sink.
func (l *Labeler) Probe(ctx context.Context) error {
	run := &labelerRun{Labeler: &Labeler{
		DID: l.DID, Directory: l.Directory, AllowHTTP: l.AllowHTTP, Skips: &skip.Counter{},
		Wanted: func(syntax.NSID) bool { return true },
	}}
	address, err := run.address(ctx, 0, nil)
	if err != nil {
		return err
	}
	run.rekeyed = time.Now()
	dialer := dialer{dial: l.Dial, userAgent: l.UserAgent, pace: l.pace.orUsual()}
	err = dialer.probe(ctx, *address, dialer.pace.probe, func(data []byte) (bool, error) {
		frame, _ := decodeLabelFrame(data) // a bad frame has no labels
		_, _, err := run.sift(ctx, frame, time.Now())
		return false, cmp.Or(err, run.standing.fault())
	})
	if errors.Is(err, ErrSilent) { // its DID document has said what it is
		return nil
	}
	return err
}

// probe shows frames to judge until it is sure or the limit has passed, and returns its last verdict.
func (d dialer) probe(ctx context.Context, address url.URL, limit time.Duration, judge func(frame []byte) (sure bool, verdict error)) error {
	socket, err := d.open(ctx, address)
	if err != nil {
		return err
	}
	defer socket.close()
	defer time.AfterFunc(limit, socket.close).Stop()
	verdict := ErrSilent
	for sure := false; !sure; {
		frame, err := socket.next()
		if err != nil && socket.life.Err() == nil && errors.Is(verdict, ErrSilent) {
			return fmt.Errorf("it hung up without sending anything: %w", err)
		}
		if err != nil {
			break
		}
		sure, verdict = judge(frame)
	}
	return verdict
}
