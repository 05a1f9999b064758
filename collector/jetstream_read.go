package collector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// maxGarbled is how many frames in a row that cannot be decoded make a host a failed one.
const maxGarbled = 10

var (
	errGarbled   = errors.New("the host's frames cannot be decoded")
	errOtherSeqs = errors.New("the host's seqs do not continue from ours, so they are given up")
)

func (r *jetstreamRun) handle(ctx context.Context, frame []byte, now time.Time) error {
	m, err := r.decoder.readFrom(r.host(), frame, now)
	switch {
	case err == nil:
		return r.take(ctx, &m, now)
	case errors.Is(err, errOutdated):
		if r.host().dialect == firehose { // its next event need not be the one that we asked for
			r.position.seq = 0
		}
		return r.gaps.note(ctx, err.Error())
	case errors.As(err, new(complaint)):
		return err
	}
	r.Skips.Note(causeOf(err), slog.Any("error", err))
	why := fmt.Errorf("%w: %w", errGarbled, err)
	if !r.heard { // nothing shows yet that this is the right kind of socket
		r.update(func(s *Status) { s.Fault = why.Error() })
	}
	if !isGarbled(err) {
		return nil
	}
	if r.host().dialect == firehose { // the frame may have held any records, and no other may come for days
		if err := r.gaps.note(ctx, why.Error()); err != nil {
			return err
		}
	}
	r.garbled++
	if errors.Is(err, errOtherWire) && !r.heard {
		r.garbled = max(r.garbled, maxGarbled)
	}
	if r.garbled != maxGarbled {
		return nil
	}
	return r.giveUp(why)
}

// giveUp leaves a host once at each cursor. If that brought us no further, the
// only way on is through its bad frames.
func (r *jetstreamRun) giveUp(why error) error {
	h := r.host()
	if h.leftAt != r.position.cursor {
		h.leftAt = r.position.cursor
		return why
	}
	r.update(func(s *Status) { s.Fault = why.Error() })
	return nil
}

func (r *jetstreamRun) take(ctx context.Context, m *message, now time.Time) error {
	if !r.heard && r.bySeq() && !r.position.continuedBy(r.host(), m) {
		r.strayed = m.seq
		return errOtherSeqs
	}
	news := m.timeUS > r.position.cursor || r.bySeq() && m.seq > r.position.seq
	if err := r.noteHole(ctx, m, news); err != nil {
		return err
	}
	// A host may repeat the last event at each connection, and be no more alive for it.
	if news || r.heard {
		r.patience.spent = 0
	}
	r.heard, r.garbled, r.strayed = true, 0, 0
	r.gaps.open = r.gaps.open && !news
	if err := submit(ctx, r.Sink, r.position.advance(r.host(), m, now)...); err != nil {
		return err
	}
	r.update(func(s *Status) {
		s.Cursor, s.Fault = r.position.cursor, ""
		s.Events++
	})
	return nil
}

// noteHole notes a gap if m shows that events before it were lost.
func (r *jetstreamRun) noteHole(ctx context.Context, m *message, news bool) error {
	switch {
	case r.garbled >= maxGarbled && news:
		return r.gaps.note(ctx, errGarbled.Error())
	case r.strayed != 0 && m.seq > r.strayed:
		return r.gaps.note(ctx, "the host replays neither from a seq nor from a time")
	}
	return nil
}
