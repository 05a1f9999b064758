package collector

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/labeling"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

const (
	// rekeyEvery is the least time between look-ups caused by bad signatures.
	rekeyEvery     = time.Minute
	resolveTimeout = 30 * time.Second
	// freshLabel is how near to now a label's cts must be to show that no backlog is left.
	freshLabel = time.Minute
	// overdue is the age of a stored record.Named at which the writer's idle save has not kept it up.
	overdue = 6 * time.Minute
)

// A Labeler follows the signed labels of one labeler. Set its fields before Run.
type Labeler struct {
	DID       syntax.DID
	Directory identity.Directory
	// Dial reaches the endpoint, which the labeler chooses. Nil dials anything.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// AllowHTTP accepts an endpoint without TLS.
	AllowHTTP bool
	// Wanted picks the collections whose records' labels are kept. Labels on
	// accounts always are.
	Wanted    func(syntax.NSID) bool
	Sink      Sink
	Skips     *skip.Counter
	UserAgent string

	pace pace
	monitor
}

// Run follows the labeler until ctx ends, when it returns nil, or the sink fails.
// Each call resumes from the sink's stored mark. Calls must not overlap.
func (l *Labeler) Run(ctx context.Context) error {
	run := &labelerRun{Labeler: l, seq: l.Sink.Meta(record.LabelCursor(l.DID))}
	l.update(func(s *Status) { s.Cursor = run.seq })
	return (&follower{
		protocol: run, name: "labeler " + string(l.DID), monitor: &l.monitor,
		dialer: dialer{dial: l.Dial, userAgent: l.UserAgent, pace: l.pace.orUsual()},
	}).run(ctx)
}

// A labelerRun is the position of one call of Run.
type labelerRun struct {
	*Labeler
	seq      int64 // the highest handed over
	key      atcrypto.PublicKey
	rekeyed  time.Time
	standing standing
	vouched  time.Time
}

// resolve learns the key and returns the endpoint. It goes past any cache,
// since a move or a new key is a likely reason for being asked.
func (r *labelerRun) resolve(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	_ = r.Directory.Purge(ctx, r.DID.AtIdentifier()) // a stale answer is better than none
	found, err := r.Directory.LookupDID(ctx, r.DID)
	if err != nil {
		return "", fmt.Errorf("resolving the labeler: %w", err)
	}
	r.key, err = found.GetPublicKey("atproto_label")
	if err != nil {
		return "", fmt.Errorf("reading the labeler's #atproto_label key: %w", err)
	}
	return found.GetServiceEndpoint("atproto_labeler"), nil
}

func (r *labelerRun) address(ctx context.Context, _ int, _ error) (*url.URL, error) {
	endpoint, err := r.resolve(ctx)
	if err != nil {
		return nil, err
	}
	service, err := url.Parse(endpoint)
	if err != nil || service.Host == "" || service.Scheme != "https" && (service.Scheme != "http" || !r.AllowHTTP) {
		return nil, fmt.Errorf("the labeler's #atproto_labeler endpoint must be an https URL, not %.100q", endpoint)
	}
	address := url.URL{Scheme: "wss", Host: service.Host, Path: service.Path, RawQuery: "cursor=" + strconv.FormatInt(r.seq, 10)}
	if service.Scheme == "http" {
		address.Scheme = "ws"
	}
	return address.JoinPath("xrpc", "com.atproto.label.subscribeLabels"), nil
}

func (r *labelerRun) opened(ctx context.Context, s *socket) error {
	s.idle = func() error { return r.vouch(ctx, time.Now()) }
	return nil
}

// vouch notes in record.Named that all the labels up to now are handed over, unless they are being refused.
// It does so at most once a ping, since the stored mark is still overdue while its commit is under way.
func (r *labelerRun) vouch(ctx context.Context, now time.Time) error {
	if r.Status().Fault != "" || now.Sub(r.vouched) < r.pace.orUsual().ping {
		return nil
	}
	r.vouched = now
	progress := record.Raise(record.Named(r.DID), now.UnixMicro())
	progress.Lazy = now.Sub(time.UnixMicro(r.Sink.Meta(progress.Name))) < overdue
	return submit(ctx, r.Sink, progress)
}

func (r *labelerRun) handle(ctx context.Context, data []byte, now time.Time) error {
	frame, err := decodeLabelFrame(data)
	switch {
	case len(data) > maxFrame:
		r.skip(oversizedFrame, errLongLine)
	case err != nil:
		// Hanging up, as the protocol suggests, would only fetch the same frame again.
		r.skip(malformedLabelFrame, err)
	case frame.Error == "FutureCursor":
		return r.restart(ctx)
	case frame.Error != "":
		return fmt.Errorf("the labeler sent the error %.100q: %.200q", frame.Error, frame.Message)
	case frame.Info == "OutdatedCursor":
		note := fmt.Sprintf("OutdatedCursor: some labels after seq %d are no longer served", r.seq)
		r.update(func(s *Status) { s.Note = note })
	case frame.Seq > 0 || len(frame.Labels) > 0:
		return r.take(ctx, frame, now)
	}
	return nil
}

// restart goes back to the start of a labeler that has lost its own place.
func (r *labelerRun) restart(ctx context.Context) error {
	if err := submit(ctx, r.Sink, record.Reset(record.LabelCursor(r.DID), 0), record.Reset(record.Named(r.DID), 1)); err != nil {
		return err
	}
	err := fmt.Errorf("FutureCursor: seq %d is past the labeler's last, so its history is read again", r.seq)
	r.seq, r.vouched = 0, time.Time{}
	r.update(func(s *Status) {
		s.Cursor, s.Note = 0, err.Error()
		s.Resets++
	})
	return err
}

// take hands over a frame's labels. After an error the frame is fetched again.
func (r *labelerRun) take(ctx context.Context, frame labelFrame, now time.Time) error {
	changes, fresh, err := r.sift(ctx, frame, now)
	if err != nil {
		return err
	}
	kept, fault := int64(len(changes)), ""
	r.seq = max(r.seq, frame.Seq)
	if err := r.standing.fault(); err != nil {
		// The stored cursor waits, so a restart shows the fault again, or takes the labels if it is mended.
		fault = err.Error()
	} else {
		changes = append(changes, lazily(record.LabelCursor(r.DID), r.seq))
	}
	if err := submit(ctx, r.Sink, changes...); err != nil {
		return err
	}
	r.update(func(s *Status) {
		s.Cursor, s.Fault = r.seq, fault
		s.Events += kept
	})
	if fresh { // a busy labeler has no lull
		return r.vouch(ctx, now)
	}
	return nil
}

// sift returns the genuine labels that concern us, and whether any label at all was made about now.
func (r *labelerRun) sift(ctx context.Context, frame labelFrame, now time.Time) (labels []record.Change, fresh bool, err error) {
	for _, raw := range frame.Labels {
		signed, label, err := decodeLabel(raw)
		fresh = fresh || now.Sub(time.UnixMicro(label.At)).Abs() < freshLabel
		switch {
		case err != nil:
			r.refuse(invalidLabel, err)
		case label.Src != r.DID:
			r.refuse(foreignLabel, fmt.Errorf("the source is another DID, %.100s", label.Src))
		case concerns(label.URI, r.Wanted):
			genuine, err := r.verify(ctx, signed)
			if err != nil {
				return nil, false, err
			}
			if genuine {
				r.standing.accept()
				labels = append(labels, label)
			}
		case r.standing.inDoubt() && signed.VerifySignature(r.key) == nil:
			r.standing.accept()
		}
	}
	return labels, fresh, nil
}

// verify checks a signature, allowing for a new key. An error means that the
// answer is not known yet.
func (r *labelerRun) verify(ctx context.Context, label *labeling.Label) (bool, error) {
	bad := label.VerifySignature(r.key)
	if bad != nil && time.Since(r.rekeyed) >= rekeyEvery {
		if _, err := r.resolve(ctx); err != nil {
			return false, err
		}
		r.rekeyed = time.Now()
		bad = label.VerifySignature(r.key)
	}
	if bad != nil {
		r.refuse(badLabelSignature, fmt.Errorf("the signature does not match the labeler's #atproto_label key: %w", bad))
	}
	return bad == nil, nil
}

func (r *labelerRun) refuse(cause skip.Cause, err error) {
	r.skip(cause, err)
	r.standing.refuse(err)
}

func (r *labelerRun) skip(cause skip.Cause, err error) {
	r.Skips.Note(cause, slog.String("labeler", string(r.DID)), slog.Any("error", err))
}
