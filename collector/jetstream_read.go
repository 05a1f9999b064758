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
	errOtherSeqs = errors.New("the host's seqs do not continue from ours, so it is resumed by time")
)

func (r *jetstreamRun) handle(ctx context.Context, frame []byte, now time.Time) error {
	m, err := r.decoder.readFrom(r.host(), frame, now)
	switch {
	case err == nil:
		return r.take(ctx, &m, now)
	case errors.Is(err, errOutdated):
		return r.gaps.note(ctx, err.Error())
	case errors.As(err, new(complaint)):
		return err
	}
	r.Skips.Note(causeOf(err), slog.Any("error", err))
	if !isGarbled(err) {
		return nil
	}
	r.garbled++
	if errors.Is(err, errOtherWire) && !r.heard {
		r.garbled = max(r.garbled, maxGarbled)
	}
	if r.garbled != maxGarbled {
		return nil
	}
	return r.giveUp(fmt.Errorf("%w: %w", errGarbled, err))
}

// giveUp leaves a host once at each cursor. If that brought us no further, the
// only way on is through its bad frames.
func (r *jetstreamRun) giveUp(why error) error {
	h := r.host()
	if h.leftAt != r.position.cursor {
		h.leftAt = r.position.cursor
		return why
	}
	r.monitor.update(func(s *Status) { s.Fault = why.Error() })
	return nil
}

func (r *jetstreamRun) take(ctx context.Context, m *message, now time.Time) error {
	if !r.heard && r.bySeq() && !r.position.continuedBy(m) {
		return errOtherSeqs
	}
	if r.garbled >= maxGarbled && m.timeUS > r.position.cursor {
		if err := r.gaps.note(ctx, errGarbled.Error()); err != nil {
			return err
		}
	}
	r.heard, r.garbled, r.patience.spent, r.gaps.open = true, 0, 0, false
	if err := submit(ctx, r.Sink, r.position.advance(r.host(), m, now)...); err != nil {
		return err
	}
	r.monitor.update(func(s *Status) {
		s.Cursor, s.Fault = r.position.cursor, ""
		s.Events++
	})
	return nil
}
