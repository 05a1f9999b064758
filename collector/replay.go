package collector

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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
	text := &newlines{Reader: bom.NewReader(file)}
	lines := bufio.NewReaderSize(text, maxFrame+len("\n"))

	var firstBad error
	decoder, valid := newDecoder(), false
	for number := 1; ; number++ {
		line, err := readLine(lines)
		if errors.Is(err, io.EOF) {
			break
		}
		var m message
		now := time.Now()
		switch {
		case errors.Is(err, errLongLine):
		case err != nil:
			return err
		case len(bytes.TrimSpace(line)) == 0:
			continue
		default:
			m, err = decoder.read(line, now)
		}
		if err != nil {
			r.Skips.Note(causeOf(err), slog.String("file", r.Path), slog.Int("line", number), slog.Any("error", err))
			if firstBad == nil {
				firstBad = fmt.Errorf("%s holds no valid event; line %d: %w", r.Path, number, err)
			}
			continue
		}
		if err := r.take(ctx, m.event, now); err != nil {
			return err
		}
		valid = true
	}
	if !valid && firstBad != nil {
		return firstBad
	}
	return r.Sink.Commit(ctx)
}

func (r *Replay) take(ctx context.Context, e event, now time.Time) error {
	changes := append(make([]record.Change, 0, 2), e.change)
	if e.timeUS != 0 {
		changes = append(changes, lazily(record.Cursor, e.timeUS))
	}
	if err := r.Sink.Submit(ctx, changes...); err != nil {
		return err
	}
	r.update(func(s *Status) {
		s.Cursor, s.LastFrame = max(s.Cursor, e.timeUS), now
		s.Events++
	})
	return nil
}

// readLine returns the next line, or reads past it if it is over maxFrame.
func readLine(lines *bufio.Reader) ([]byte, error) {
	line, partial, err := lines.ReadLine()
	if len(line) <= maxFrame {
		return line, err
	}
	for partial {
		_, partial, _ = lines.ReadLine() // the next call meets an error again
	}
	return nil, errLongLine
}

// newlines ends every line with LF alone. JSON cannot hold a bare CR in a string.
type newlines struct {
	io.Reader
	afterCR bool
}

func (n *newlines) Read(p []byte) (kept int, err error) {
	count, err := n.Reader.Read(p)
	if !n.afterCR && bytes.IndexByte(p[:count], '\r') < 0 {
		return count, err
	}
	for _, b := range p[:count] {
		repeated := n.afterCR && b == '\n'
		n.afterCR = b == '\r'
		if n.afterCR {
			b = '\n'
		}
		if !repeated {
			p[kept] = b
			kept++
		}
	}
	return kept, err
}
