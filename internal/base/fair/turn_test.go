package fair

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"endorsed/internal/testing/testkit"
)

// A job is a request that stops in its work, and again in sending, until it is let go on.
type job struct {
	finish, take chan struct{}
	cancel       context.CancelFunc
	ended        chan error
	runs         atomic.Int32
	state        atomic.Value
}

// start begins a job that spends some rows on an answer of some size. It returns once nothing can move.
func (r rig) start(client, rows, size int) *job {
	ctx, leave := r.enter(client)
	j := &job{finish: make(chan struct{}), take: make(chan struct{}), ended: make(chan error, 1)}
	ctx, j.cancel = context.WithCancel(ctx)
	j.state.Store("queued")
	pause := func(state string, until chan struct{}) {
		j.state.Store(state)
		select {
		case <-until:
		case <-ctx.Done():
		}
	}
	go func() {
		defer leave()
		j.ended <- Answer(ctx, func(turn *Turn) ([]byte, error) {
			j.runs.Add(1)
			if !turn.Spend(rows) {
				return nil, errors.New("stopped")
			}
			pause("working", j.finish)
			j.state.Store("worked")
			return make([]byte, size), nil
		}, func([]byte) error {
			pause("sending", j.take)
			j.state.Store("sent")
			return nil
		})
	}()
	synctest.Wait()
	return j
}

func (j *job) is(t *testing.T, state string, runs int32) {
	t.Helper()
	synctest.Wait()
	if j.state.Load() != state || j.runs.Load() != runs {
		t.Fatalf("it is %s after %d runs, want %s after %d", j.state.Load(), j.runs.Load(), state, runs)
	}
}

// answersAtOnce expects a cheap request to be answered with no wait.
func (r rig) answersAtOnce(client int) {
	r.t.Helper()
	j := r.start(client, cheapRows-1, small)
	close(j.finish)
	close(j.take)
	j.is(r.t, "sent", 1)
}

func TestCheapRequestsPassCostlyOnes(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		for client := 1; client <= 4; client++ {
			r.start(client, cheapRows, 0).is(t, "working", 1)
		}
		for i := range 400 {
			r.start(1+i%5, cheapRows, 0).is(t, "queued", 1)
		}
		r.start(exempt, cheapRows, 0).is(t, "queued", 1)
		testkit.Equal(t, "cheap turns", r.free(exempt, cheapTurns), sizes[cheapTurns])
		for client := range 7 {
			r.answersAtOnce(client)
		}
	})
}

func TestOnlyAFewCheapRequestsOfAnAddressWorkAtOnce(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		var working *job
		for range sizes[cheapTurns] / 4 {
			working = r.start(1, 0, 0)
			working.is(t, "working", 1)
		}
		next := r.start(1, 0, 0)
		next.is(t, "queued", 0)
		r.answersAtOnce(2)
		close(working.finish)
		working.is(t, "sending", 1)
		next.is(t, "working", 1)
	})
}

func TestWorkThatOutgrowsItsTurnGoesOnOrRunsAgain(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		first := r.start(1, 10*cheapRows, 0)
		first.is(t, "working", 1)
		second := r.start(1, 10*cheapRows, 0)
		second.is(t, "queued", 1)
		r.start(2, 10*cheapRows, 0).is(t, "working", 1)
		close(first.finish)
		second.is(t, "working", 2)
		close(second.finish)
		close(second.take)
		testkit.Must(t, <-second.ended) // and not what its first run returned
	})
}

func TestRowsAddUpAndARefusalLasts(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		exhaust(r.request(1), costlyTurns)
		allowed := 0
		isBusy(t, Work(r.request(1), func(turn *Turn) error {
			for allowed < 2*cheapRows && turn.Spend(1) {
				allowed++
			}
			testkit.Equal(t, "a later charge", turn.Spend(0), false)
			return nil
		}))
		testkit.Equal(t, "rows", allowed, cheapRows-1)
	})
}

func TestATurnEndsAtTheTimeLimit(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		testkit.Must(t, Work(r.request(1), func(turn *Turn) error {
			time.Sleep(TimeLimit - time.Millisecond)
			testkit.Equal(t, "before", turn.Spend(1), true)
			time.Sleep(2 * time.Millisecond)
			testkit.Equal(t, "after", turn.Spend(1), false)
			return nil
		}))
	})
}

func TestWorkThatHasEndedItsTurnHoldsNoneAndRunsOnce(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		exhaust(r.request(1), costlyTurns)
		testkit.Must(t, Work(r.request(1), func(turn *Turn) error {
			turn.End()
			testkit.Equal(t, "cheap turns", r.free(exempt, cheapTurns), sizes[cheapTurns])
			testkit.Equal(t, "it may go on", turn.Spend(cheapRows), true)
			return nil
		}))
	})
}

func TestALargeAnswerHoldsRoomUntilItIsSent(t *testing.T) {
	withGate(t, func(t *testing.T, r rig) {
		const size = 5 << 20
		answer := func(client int) *job {
			j := r.start(client, 0, size)
			close(j.finish)
			synctest.Wait()
			return j
		}
		unread := answer(1)
		unread.is(t, "sending", 1)
		testkit.Equal(t, "room", r.free(exempt, answers), sizes[answers]-size)
		testkit.Equal(t, "turns", r.free(exempt, cheapTurns)+r.free(exempt, costlyTurns), sizes[cheapTurns]+sizes[costlyTurns])

		// An answer that finds no room is thrown away, and made again once there is some.
		second, third := answer(1), answer(1)
		second.is(t, "worked", 1)
		third.is(t, "worked", 1)
		testkit.Equal(t, "turns meanwhile", r.free(exempt, cheapTurns)+r.free(exempt, costlyTurns), sizes[cheapTurns]+sizes[costlyTurns])
		r.answersAtOnce(1)
		answer(2).is(t, "sending", 1)

		close(unread.take)
		second.is(t, "sending", 2)
		testkit.Equal(t, "room afterwards", r.free(exempt, answers), sizes[answers]-2*size)
		isBusy(t, <-third.ended)
		third.is(t, "worked", 1)
	})
}

func TestNothingIsKeptAfterAFailure(t *testing.T) {
	for name, c := range map[string]struct{ work, send func() error }{
		"an error in the work": {work: func() error { return io.EOF }},
		"a panic in the work":  {work: func() error { panic(io.EOF) }},
		"an error in sending":  {func() error { return nil }, func() error { return io.EOF }},
		"a panic in sending":   {func() error { return nil }, func() error { panic(io.EOF) }},
	} {
		for _, rows := range []int{0, cheapRows} {
			withGate(t, func(t *testing.T, r rig) {
				outcome := func() (result any) {
					defer func() {
						if caught := recover(); caught != nil {
							result = caught
						}
					}()
					return Answer(r.request(1), func(turn *Turn) ([]byte, error) {
						turn.Spend(rows)
						return make([]byte, 1<<20), c.work()
					}, func([]byte) error { return c.send() })
				}
				testkit.Equal(t, name, outcome() == any(io.EOF), true)
				for resource := range resources {
					testkit.Equal(t, "the quarter after "+name, r.free(1, resource), sizes[resource]/4)
				}
			})
		}
	}
}

func TestACancelledRequestLeavesEveryQueue(t *testing.T) {
	for _, resource := range []Resource{cheapTurns, costlyTurns, answers} {
		withGate(t, func(t *testing.T, r rig) {
			r.request(1) // which keeps its quarter alive
			crowd, leave := r.enter(exempt)
			exhaust(crowd, resource)
			j := r.start(1, cheapRows, 1<<20)
			close(j.finish)
			synctest.Wait()
			testkit.Equal(t, "ended before it was cancelled", len(j.ended), 0)
			j.cancel()
			synctest.Wait()
			testkit.Equal(t, "ended", len(j.ended), 1)
			isBusy(t, <-j.ended)
			leave()
			for resource := range resources {
				testkit.Equal(t, "its quarter", r.free(1, resource), sizes[resource]/4)
			}
		})
	}
}
