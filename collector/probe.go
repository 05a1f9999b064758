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

// Probe subscribes to the first host, and fails if what that sends is no event. It needs no sink.
func (j *Jetstream) Probe(ctx context.Context) error {
	hosts, err := subscriptions(j.URLs, j.Collections)
	if err != nil {
		return err
	}
	decoder := newDecoder()
	return dialer{userAgent: j.UserAgent, pace: j.pace}.probe(ctx, hosts[0].address, func(frame []byte) (bool, error) {
		_, err := decoder.readFrom(&hosts[0], frame, time.Now())
		switch {
		case isGarbled(err):
			return false, fmt.Errorf("%w: %w", errGarbled, err)
		case errors.As(err, new(complaint)):
			return true, err
		}
		return true, nil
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
	return dialer{dial: l.Dial, userAgent: l.UserAgent, pace: l.pace}.probe(ctx, *address, func(data []byte) (bool, error) {
		frame, _ := decodeLabelFrame(data) // a bad frame has no labels
		_, _, err := run.sift(ctx, frame, time.Now())
		return false, cmp.Or(err, run.standing.fault())
	})
}

// probe shows frames to judge until it is sure, and returns its last verdict.
// A server that sends nothing for a short while has passed.
func (d dialer) probe(ctx context.Context, address url.URL, judge func(frame []byte) (sure bool, verdict error)) error {
	d.pace = d.pace.orUsual()
	socket, err := d.open(ctx, address)
	if err != nil {
		return err
	}
	defer socket.close()
	defer time.AfterFunc(d.pace.probe, socket.close).Stop()
	var verdict error
	for sure := false; !sure; {
		frame, err := socket.next()
		if err != nil {
			break
		}
		sure, verdict = judge(frame)
	}
	return verdict
}
