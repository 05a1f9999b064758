package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/labeling"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/fxamacker/cbor/v2"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
	"endorsed/normalize"
)

const (
	// rekeyEvery is the least time between look-ups caused by bad signatures.
	rekeyEvery     = time.Minute
	resolveTimeout = 30 * time.Second
	// freshLabel is how near to now a label's cts must be to show that no backlog is left.
	freshLabel = time.Minute
	// overdue is the age of a stored record.Named at which the writer's idle save has not kept it up.
	overdue = 6 * time.Minute
	// maxRefused is how many refused labels in a row are a fault in a labeler that has sent a good one.
	maxRefused = 3
)

// A Labeler follows the signed labels of one labeler. Set its fields before Run.
//
// A stray bad label is skipped. If the labeler seems to send no others, it has a fault: its stored
// cursor then stands still, so that a restart reads those labels again. It is current when it has no
// fault and no backlog, which shows in a lull or in a label that was made just now.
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
// Each call resumes from the sink's stored cursor. Calls must not overlap.
func (l *Labeler) Run(ctx context.Context) error {
	r := &labelerRun{labeler: l, wanted: l.Wanted, skips: l.Skips, seq: l.Sink.Meta(record.LabelCursor(l.DID))}
	l.update(func(s *Status) { s.Cursor = r.seq })
	return l.dialer().follow(ctx, "labeler "+string(l.DID), r, &l.monitor)
}

func (l *Labeler) dialer() dialer {
	return dialer{dial: l.Dial, userAgent: l.UserAgent, pace: l.pace.orUsual()}
}

// Probe finds the labeler's key and endpoint, and reads its history for a short
// while. It fails if that would leave a Fault. It needs no sink.
func (l *Labeler) Probe(ctx context.Context) error {
	r := &labelerRun{labeler: l, wanted: func(syntax.NSID) bool { return true }, skips: &skip.Counter{}, rekeyed: time.Now()}
	address, err := r.address(ctx, 0, nil)
	if err != nil {
		return err
	}
	err = l.dialer().probe(ctx, address, l.dialer().pace.probe, func(data []byte) (bool, error) {
		frame, _ := decodeLabelFrame(data) // a bad frame has no labels
		_, _, err := r.filter(ctx, frame, time.Now())
		return false, cmp.Or(err, r.fault())
	})
	if errors.Is(err, ErrSilent) { // its DID document has said what it is
		return nil
	}
	return err
}

// A labelerRun is the state of one call of Run or Probe.
type labelerRun struct {
	labeler *Labeler
	wanted  func(syntax.NSID) bool
	skips   *skip.Counter

	seq     int64 // the highest handed over
	key     atcrypto.PublicKey
	rekeyed time.Time
	notedAt time.Time // as current

	trusted bool  // it has sent a good label,
	refused int   // and this many bad ones since,
	cause   error // the last for this reason
}

func (r *labelerRun) fault() error {
	if r.refused == 0 || r.trusted && r.refused < maxRefused {
		return nil
	}
	return fmt.Errorf("its labels are refused, %d in a row: %w", r.refused, r.cause)
}

// resolve learns the key and returns the endpoint. It goes past any cache,
// since a move or a new key is a likely reason for being asked.
func (r *labelerRun) resolve(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	_ = r.labeler.Directory.Purge(ctx, r.labeler.DID.AtIdentifier()) // a stale answer is better than none
	found, err := r.labeler.Directory.LookupDID(ctx, r.labeler.DID)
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
	if err != nil || service.Host == "" || service.Scheme != "https" && (service.Scheme != "http" || !r.labeler.AllowHTTP) {
		return nil, fmt.Errorf("the labeler's #atproto_labeler endpoint must be an https URL, not %.100q", endpoint)
	}
	address := url.URL{Scheme: "wss", Host: service.Host, Path: service.Path, RawQuery: "cursor=" + strconv.FormatInt(r.seq, 10)}
	if service.Scheme == "http" {
		address.Scheme = "ws"
	}
	return address.JoinPath("xrpc", "com.atproto.label.subscribeLabels"), nil
}

func (r *labelerRun) opened(ctx context.Context, s *socket) error {
	s.idle = func() error { return r.noteCurrent(ctx, time.Now()) }
	return nil
}

// noteCurrent records in record.Named that all the labels up to now are handed over, unless they are being refused.
// It does so at most once a ping, since the stored time is still overdue while its commit is under way.
func (r *labelerRun) noteCurrent(ctx context.Context, now time.Time) error {
	if r.labeler.Status().Fault != "" || now.Sub(r.notedAt) < r.labeler.pace.orUsual().ping {
		return nil
	}
	r.notedAt = now
	progress := record.Raise(record.Named(r.labeler.DID), now.UnixMicro())
	progress.Lazy = now.Sub(time.UnixMicro(r.labeler.Sink.Meta(progress.Name))) < overdue
	return submit(ctx, r.labeler.Sink, progress)
}

func (r *labelerRun) handle(ctx context.Context, data []byte, now time.Time) error {
	frame, err := decodeLabelFrame(data)
	said, isHostError := errors.AsType[hostError](err)
	switch {
	case len(data) > maxFrame:
		r.skip(oversizedFrame, errOversized)
	case said.name == "FutureCursor":
		return r.restart(ctx)
	case isHostError:
		return err
	case errors.Is(err, errOutdated):
		note := fmt.Sprintf("OutdatedCursor: some labels after seq %d are no longer served", r.seq)
		r.labeler.update(func(s *Status) { s.Note = note })
	case errors.Is(err, errMalformed):
		// Hanging up, as the protocol suggests, would only fetch the same frame again.
		r.skip(malformedLabelFrame, err)
	case frame.Seq > 0 || len(frame.Labels) > 0:
		return r.take(ctx, frame, now)
	}
	return nil
}

// restart goes back to the start of a labeler that has lost its history.
func (r *labelerRun) restart(ctx context.Context) error {
	if err := submit(ctx, r.labeler.Sink, record.Reset(record.LabelCursor(r.labeler.DID), 0), record.Reset(record.Named(r.labeler.DID), 1)); err != nil {
		return err
	}
	err := fmt.Errorf("FutureCursor: seq %d is past the labeler's last, so its history is read again", r.seq)
	r.seq, r.notedAt = 0, time.Time{}
	r.labeler.update(func(s *Status) {
		s.Cursor, s.Note = 0, err.Error()
		s.Resets++
	})
	return err
}

// take hands over a frame's labels. After an error the frame is fetched again.
func (r *labelerRun) take(ctx context.Context, frame labelFrame, now time.Time) error {
	changes, fresh, err := r.filter(ctx, frame, now)
	if err != nil {
		return err
	}
	kept, fault := int64(len(changes)), ""
	r.seq = max(r.seq, frame.Seq)
	if err := r.fault(); err != nil {
		// The stored cursor waits, so a restart shows the fault again, or takes the labels if it is repaired.
		fault = err.Error()
	} else {
		changes = append(changes, lazily(record.LabelCursor(r.labeler.DID), r.seq))
	}
	if err := submit(ctx, r.labeler.Sink, changes...); err != nil {
		return err
	}
	r.labeler.update(func(s *Status) {
		s.Cursor, s.Fault = r.seq, fault
		s.Events += kept
	})
	if fresh { // a busy labeler has no lull
		return r.noteCurrent(ctx, now)
	}
	return nil
}

// filter returns the genuine labels that concern us, and whether any label at all was made about now.
func (r *labelerRun) filter(ctx context.Context, frame labelFrame, now time.Time) (labels []record.Change, fresh bool, err error) {
	for _, raw := range frame.Labels {
		signed, label, err := decodeLabel(raw)
		fresh = fresh || now.Sub(time.UnixMicro(label.At)).Abs() < freshLabel
		switch {
		case err != nil:
			r.refuse(invalidLabel, err)
		case label.Src != r.labeler.DID:
			r.refuse(foreignLabel, fmt.Errorf("the source is another DID, %.100s", label.Src))
		case concerns(label.URI, r.wanted):
			genuine, err := r.verify(ctx, signed)
			if err != nil {
				return nil, false, err
			}
			if genuine {
				r.trusted, r.refused = true, 0
				labels = append(labels, label)
			}
		case (!r.trusted || r.refused > 0) && signed.VerifySignature(r.key) == nil:
			r.trusted, r.refused = true, 0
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
	r.refused, r.cause = r.refused+1, err
}

func (r *labelerRun) skip(cause skip.Cause, err error) {
	r.skips.Note(cause, slog.String("labeler", string(r.labeler.DID)), slog.Any("error", err))
}

// A labelFrame is the body of a #labels message.
type labelFrame struct {
	Seq    int64             `cbor:"seq"`
	Labels []cbor.RawMessage `cbor:"labels"` // raw, so that a bad one spoils no other
}

// decodeLabelFrame gives an empty frame for a message of any other type.
func decodeLabelFrame(data []byte) (frame labelFrame, err error) {
	kind, body, err := splitFrame(data)
	if kind != "#labels" {
		return frame, err
	}
	if err := cbor.Unmarshal(body, &frame); err != nil {
		return labelFrame{}, malformed(err)
	}
	return frame, nil
}

// decodeLabel checks everything about a label but its signature.
func decodeLabel(raw []byte) (*labeling.Label, record.Label, error) {
	var signed labeling.Label
	if err := cbor.Unmarshal(raw, &signed); err != nil {
		return nil, record.Label{}, err
	}
	if err := signed.VerifySyntax(); err != nil {
		return nil, record.Label{}, err
	}
	if len(signed.Val) > record.MaxLabelValue {
		return nil, record.Label{}, fmt.Errorf("its value is over %d bytes", record.MaxLabelValue)
	}
	label := record.Label{
		Src: syntax.DID(signed.SourceDID), URI: signed.URI, Val: signed.Val, CTS: signed.CreatedAt,
		Neg: signed.Negated != nil && *signed.Negated,
	}
	if signed.CID != nil {
		label.CID = *signed.CID
	}
	var ok bool
	label.At, ok = normalize.Time(label.CTS)
	if !ok {
		return nil, record.Label{}, errors.New("its cts is not a time")
	}
	if signed.ExpiresAt != nil {
		expiry, ok := normalize.Time(*signed.ExpiresAt)
		if !ok {
			return nil, record.Label{}, errors.New("its exp is not a time")
		}
		label.Exp = max(1, expiry) // zero would mean never
	}
	return &signed, label, nil
}

// concerns reports whether uri is an account, or a record of a wanted collection.
func concerns(uri string, wanted func(syntax.NSID) bool) bool {
	if strings.HasPrefix(uri, "did:") {
		_, err := syntax.ParseDID(uri)
		return err == nil
	}
	ref, err := record.ParseRef(uri)
	return err == nil && wanted(ref.Collection())
}
