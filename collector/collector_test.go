package collector

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

const endorse = "fund.at.endorse"

// quick retries at once, yet never takes a loaded machine for a dead socket.
var quick = pace{
	ping: 10 * time.Millisecond, firstRetry: time.Millisecond, lastRetry: 10 * time.Millisecond,
	silence: time.Minute, quiet: time.Minute, probe: time.Minute, first: time.Minute, lull: time.Minute, healthy: time.Minute,
	round: time.Minute, trial: 200 * time.Millisecond,
}

// patience is for a limit of time that a test must both stay within and outlast. It is far more than a busy machine delays a goroutine.
const patience = 4 * time.Second

// recently is a time_us inside every host's window.
var recently = time.Now().Add(-time.Hour).UnixMicro()

const second = int64(time.Second / time.Microsecond)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// A memorySink stores each change at once.
type memorySink struct {
	before func(context.Context) error // runs ahead of each Submit

	mu      sync.Mutex
	changes []record.Change
	commits int
}

func sinkAt(metas ...record.Meta) *memorySink {
	sink := &memorySink{}
	for _, meta := range metas {
		sink.changes = append(sink.changes, record.Progress{Meta: meta})
	}
	return sink
}

// stall makes each Submit wait until release is called.
func (s *memorySink) stall() (release func()) {
	released := make(chan struct{})
	s.before = func(ctx context.Context) error {
		select {
		case <-released:
		case <-ctx.Done():
		}
		return nil
	}
	return func() { close(released) }
}

func (s *memorySink) Submit(ctx context.Context, changes ...record.Change) error {
	if s.before != nil {
		if err := s.before(ctx); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes = append(s.changes, changes...)
	return nil
}

func (s *memorySink) Commit(_ context.Context, changes ...record.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes = append(s.changes, changes...)
	s.commits++
	return nil
}

func (s *memorySink) Meta(name record.MetaKey) (value int64) {
	for _, progress := range taken[record.Progress](s) {
		if progress.Name == name && (progress.Reset || progress.Value > value) {
			value = progress.Value
		}
	}
	return value
}

// taken returns a sink's changes of one type.
func taken[C record.Change](s *memorySink) (changes []C) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range s.changes {
		if change, ok := change.(C); ok {
			changes = append(changes, change)
		}
	}
	return changes
}

// rkeys lists the records that were written, each once.
func (s *memorySink) rkeys() (keys []string) {
	for _, write := range taken[record.Write](s) {
		keys = append(keys, string(write.RKey()))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func endorsement(at int64, rkey string) []byte {
	return simnet.Create(at, simnet.DID(1), endorse, rkey, `{"uri":"fern.example"}`)
}

// start runs a source until stop is called or the test ends.
func start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func await[T any](t testing.TB, want T, get func() T) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if diff := cmp.Diff(want, get()); diff != "" {
			return fmt.Errorf("(-want +got):\n%s", diff)
		}
		return nil
	})
}

func equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
