package collector

import (
	"context"
	"log/slog"
	"time"

	"endorsed/internal/record"
)

// window is how far back a v1 host can replay. Beyond it, it skips silently.
const window = 24 * time.Hour

// gaps notes holes in the stream. Each note has every repo read, so one hole gets one.
type gaps struct {
	sink Sink
	last int64 // the mark of the last note
	open bool  // no event has come since
}

// recent reports whether a host can still replay all that came after the last note.
func (g *gaps) recent() bool { return time.Since(time.UnixMicro(g.last)) < window }

func (g *gaps) note(ctx context.Context, why string) error {
	if g.open && g.recent() {
		return nil
	}
	slog.Warn("the stream may have a gap", "reason", why)
	g.last, g.open = record.NextGap(max(g.last, g.sink.Meta(record.Gap)), time.Now().UnixMicro()), true
	return submit(ctx, g.sink, record.Raise(record.Gap, g.last))
}

// mendFutureCursor replaces a stored cursor from the future, which a host would take to mean "live".
// The hour's replay brings the latest events sooner than the gap's backfill does.
func mendFutureCursor(ctx context.Context, g *gaps) error {
	now, cursor := time.Now(), g.sink.Meta(record.Cursor)
	lead := time.UnixMicro(cursor).Sub(now)
	if lead <= rewind || lead <= maxLead && cursor <= g.sink.Meta(record.Skewed) {
		return nil
	}
	if err := g.note(ctx, "the stored cursor is in the future"); err != nil {
		return err
	}
	return g.sink.Commit(ctx, record.Reset(record.Cursor, now.Add(-time.Hour).UnixMicro()))
}
