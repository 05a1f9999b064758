package collector

import (
	"context"
	"net/url"
)

// Probe subscribes to the first host and hangs up. It needs no sink.
func (j *Jetstream) Probe(ctx context.Context) error {
	hosts, err := subscriptions(j.URLs, j.Collections)
	if err != nil {
		return err
	}
	return dialer{userAgent: j.UserAgent}.probe(ctx, hosts[0])
}

// Probe finds the labeler's key and endpoint, subscribes and hangs up. It needs no sink.
func (l *Labeler) Probe(ctx context.Context) error {
	address, err := (&labelerRun{Labeler: l}).address(ctx, 0)
	if err != nil {
		return err
	}
	address.RawQuery = "" // without a cursor it sends no history
	return dialer{dial: l.Dial, userAgent: l.UserAgent}.probe(ctx, *address)
}

func (d dialer) probe(ctx context.Context, address url.URL) error {
	d.pace = usualPace
	socket, err := d.open(ctx, address)
	if err == nil {
		socket.close()
	}
	return err
}
