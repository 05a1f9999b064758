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

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"endorsed/internal/base/skip"
)

var errLongLine = fmt.Errorf("longer than %d bytes", maxFrame)

// A Replay takes Jetstream events from a file of JSON lines. Set its fields before Run.
type Replay struct {
	Path  string
	Sink  Sink
	Skips *skip.Counter

	monitor monitor
}

// Status is safe to call at any time.
func (r *Replay) Status() Status { return r.monitor.snapshot() }

// Run reads the whole file, whatever the stored cursor, and returns nil once it
// is stored or ctx ends. Bad lines are skipped, unless there are no others.
func (r *Replay) Run(ctx context.Context) error {
	r.monitor.enter(Replaying)
	if err := r.replay(ctx); err != nil {
		r.monitor.enter(Stopped)
		return unlessEnded(ctx, fmt.Errorf("replay: %w", err))
	}
	r.monitor.enter(Done)
	return nil
}

func (r *Replay) replay(ctx context.Context) error {
	file, err := os.Open(r.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })() // a pipe may never end
	text := &newlines{Reader: transform.NewReader(file, unicode.BOMOverride(transform.Nop))}
	lines := bufio.NewReaderSize(text, maxFrame+len("\n"))

	var firstBad error
	decoder, valid := newDecoder(), false
	for number, more := 1, true; more; number++ {
		line, long, err := readLine(lines)
		more = err == nil
		if !more && !errors.Is(err, io.EOF) {
			return err
		}
		if !long && len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		now := time.Now()
		event, cause, err := event{}, oversizedFrame, errLongLine
		if !long {
			event, err = decoder.decode(line, now)
			cause = causeOf(err)
		}
		if err != nil {
			r.Skips.Note(cause, slog.String("file", r.Path), slog.Int("line", number), slog.Any("error", err))
			if firstBad == nil {
				firstBad = fmt.Errorf("%s holds no valid event; line %d: %w", r.Path, number, err)
			}
			continue
		}
		if err := r.Sink.Submit(ctx, event.changes()...); err != nil {
			return err
		}
		valid = true
		r.monitor.update(func(s *Status) {
			s.Cursor, s.LastFrame = max(s.Cursor, event.timeUS), now
			s.Events++
		})
	}
	if !valid && firstBad != nil {
		return firstBad
	}
	return r.Sink.Commit(ctx)
}

// readLine returns the next line, or reads past it if it is over maxFrame.
func readLine(lines *bufio.Reader) (line []byte, long bool, err error) {
	line, partial, err := lines.ReadLine()
	long = len(line) > maxFrame
	for partial && err == nil {
		_, partial, err = lines.ReadLine()
	}
	return line, long, err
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
