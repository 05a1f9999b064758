package fair

import (
	"context"
	"runtime"
	"time"
)

// Only a few requests work at once, which bounds their memory and leaves the processor to the writer
// and to /health. What a request costs shows only as it runs, so each begins in a cheap turn. One that
// outgrows it goes on in a costly turn if that is free. Otherwise it is stopped, and waits for one
// with nothing in hand. So a cheap request never waits for more than the beginnings of costly ones.

// TimeLimit is how long a turn lasts.
const TimeLimit = 5 * time.Second

// cheapRows is about two milliseconds of work.
const cheapRows = 20_000

// A Turn is a request's time at work.
type Turn struct {
	// Context ends with the request, or at the time limit.
	Context context.Context

	give             func()
	rows             int
	costly, outgrown bool
}

// Spend charges for work, in rows of the index or what takes as long. After false, the result is of no use.
func (t *Turn) Spend(rows int) bool {
	t.rows += rows
	if t.rows < cheapRows || t.outgrown {
		return !t.outgrown && t.Context.Err() == nil
	}
	t.rows = 0
	if !t.costly {
		give, err := Take(t.Context, costlyTurns, 1, false)
		t.give()
		t.give, t.costly, t.outgrown = give, err == nil, err != nil
	}
	runtime.Gosched() // or a goroutine that is ready might wait 10 ms for each turn
	return t.Spend(0)
}

// End gives the turn up before a wait for something else. What follows must be little work.
func (t *Turn) End() {
	t.give()
	t.costly = true
}

// Answer calls work in a turn, and once more if it outgrows that. Then it sends the result, unless that is an error.
// A large answer keeps its turn until there is room to hold it for a client that may be slow.
func Answer(ctx context.Context, work func(*Turn) ([]byte, error), send func([]byte) error) error {
	answer, give, err := attempt(ctx, cheapTurns, work)
	if give == nil {
		answer, give, err = attempt(ctx, costlyTurns, work)
	}
	defer give()
	if err != nil {
		return err
	}
	return send(answer)
}

// Work is Answer for work that has nothing to send yet.
func Work(ctx context.Context, work func(*Turn) error) error {
	return Answer(ctx, func(t *Turn) ([]byte, error) { return nil, work(t) }, func([]byte) error { return nil })
}

// attempt returns an answer with what gives its room back. That is nil if the work needs a costly turn.
func attempt(ctx context.Context, turns Resource, work func(*Turn) ([]byte, error)) (answer []byte, give func(), err error) {
	give, err = Take(ctx, turns, 1, true)
	if err != nil {
		return nil, give, err
	}
	timed, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	t := &Turn{Context: timed, give: give, costly: turns == costlyTurns}
	defer t.End()
	answer, err = work(t)
	switch {
	case t.outgrown:
		return nil, nil, nil
	case err != nil || len(answer) <= small:
		return answer, func() {}, err
	}
	give, err = Take(ctx, answers, cap(answer), t.costly)
	if err != nil && !t.costly {
		return nil, nil, nil
	}
	return answer, give, err
}
