package collector

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"time"

	"endorsed/internal/base/bom"
	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

// A Replay takes Jetstream events from a file of JSON lines. Set its fields before Run.
type Replay struct {
	Path  string
	Sink  Sink
	Skips *skip.Counter

	monitor
}

// Run reads the whole file, whatever the stored cursor, and returns nil once it
// is stored or ctx ends. Bad lines are skipped, unless there are no others.
func (r *Replay) Run(ctx context.Context) error {
	r.enter(Replaying)
	if err := r.replay(ctx); err != nil {
		r.enter(Stopped)
		return unlessEnded(ctx, fmt.Errorf("replay: %w", err))
	}
	r.enter(Done)
	return nil
}

func (r *Replay) replay(ctx context.Context) error {
	file, err := os.Open(r.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // a pipe may never end

	var firstBad error
	number, valid := 0, false
	for line, err := range lines(bom.NewReader(file)) {
		if err != nil {
			return err
		}
		number++
		if len(line) <= maxFrame && len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		now := time.Now()
		e, err := decodeJetstream(line, now)
		if err != nil {
			r.Skips.Note(causeOf(err), slog.String("file", r.Path), slog.Int("line", number), slog.Any("error", err))
			firstBad = cmp.Or(firstBad, fmt.Errorf("%s holds no valid event; line %d: %w", r.Path, number, err))
			continue
		}
		if e.timeUS != 0 {
			e.changes = append(e.changes, lazily(record.Cursor, e.timeUS))
		}
		if err := r.Sink.Submit(ctx, e.changes...); err != nil {
			return err
		}
		r.update(func(s *Status) {
			s.Cursor, s.LastFrame = max(s.Cursor, e.timeUS), now
			s.Events++
		})
		valid = true
	}
	if !valid && firstBad != nil {
		return firstBad
	}
	return r.Sink.Commit(ctx)
}

// lines yields each line, whether it ends in LF, CRLF or CR, and then any error but the end of the text.
// Text that has no LF for over maxFrame bytes is given as one line, cut a little past that size.
func lines(text io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		reader := bufio.NewReaderSize(text, maxFrame+len("\r\n"))
		for {
			chunk, cut, err := reader.ReadLine()
			split := [][]byte{chunk}
			if !cut {
				split = bytes.Split(chunk, []byte("\r"))
			}
			for _, line := range split {
				if errors.Is(err, io.EOF) || !yield(line, err) {
					return
				}
			}
			for cut {
				_, cut, _ = reader.ReadLine() // the next call meets an error again
			}
		}
	}
}
