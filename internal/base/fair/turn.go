package fair

import (
	"context"
	"math"
	"runtime"
	"time"
)

// Only a few requests work at once, which bounds their memory and leaves the processor to the writer
// and to /health. What a request needs shows only as it runs, so each begins in a cheap turn, with room
// for a small answer. If it outgrows either, it takes more where that is free. Otherwise it is stopped,
// waits for what it lacked with nothing in memory, and runs again. So a cheap request never waits for
// more than the beginnings of costly ones, and no turn waits for a client.

// TimeLimit is how long a turn lasts.
const TimeLimit = 5 * time.Second

const (
	// cheapRows is about two milliseconds of work.
	cheapRows = 20_000
	// pauseRows is how often a long turn gives way. Otherwise a goroutine that is ready might wait 10 ms for each turn.
	pauseRows = 2500
)

// A Turn is a request's time at work.
type Turn struct {
	// Context ends with the request, or at the time limit.
	Context context.Context

	turn, room   lease
	rows, paused int
	// outgrown says that the work must run again, and lackedRoom that its answer is why.
	outgrown, lackedRoom bool
}

// Spend charges for work, in rows of the index or what takes as long. After false, the result is of no use.
func (t *Turn) Spend(rows int) bool {
	t.rows += rows
	if t.rows >= cheapRows && t.turn.resource == cheapTurns && !t.outgrown {
		t.End()
		t.outgrown = t.turn.resize(t.Context, 1, false) != nil
	}
	if t.rows-t.paused >= pauseRows && t.rows > cheapRows/2 {
		t.paused = t.rows
		runtime.Gosched()
	}
	return !t.outgrown && t.Context.Err() == nil
}

// Reserve makes room for an answer of some size, until that is sent. After false, the result is of no use.
func (t *Turn) Reserve(size int) bool {
	if size > max(int(t.room.amount), small) && t.room.resize(t.Context, size, false) != nil {
		t.outgrown, t.lackedRoom = true, true
	}
	return !t.outgrown
}

// End gives the turn up before a wait for something else. What follows must be little work.
func (t *Turn) End() {
	t.turn.end(t.Context)
	t.turn.resource = costlyTurns
}

// Answer calls work in a turn, and again whenever it outgrows that. Then it sends the result, unless that is an error.
func Answer(ctx context.Context, work func(*Turn) ([]byte, error), send func([]byte) error) error {
	for turns, lackedRoom := cheapTurns, false; ; {
		t := &Turn{turn: lease{resource: turns}, room: lease{resource: answers}, lackedRoom: lackedRoom}
		if err := t.run(ctx, work, send); !t.outgrown {
			return err
		}
		turns, lackedRoom = t.turn.resource, t.lackedRoom
	}
}

// Work is Answer for work that has nothing to send yet.
func Work(ctx context.Context, work func(*Turn) error) error {
	return Answer(ctx, func(t *Turn) ([]byte, error) { return nil, work(t) }, func([]byte) error { return nil })
}

func (t *Turn) run(ctx context.Context, work func(*Turn) ([]byte, error), send func([]byte) error) error {
	defer t.room.end(ctx)
	defer t.turn.end(ctx)
	if t.lackedRoom { // all that it may have, so that it need not wait again
		if err := t.room.resize(ctx, math.MaxInt, true); err != nil {
			return err
		}
	}
	if err := t.turn.resize(ctx, 1, true); err != nil {
		return err
	}
	var cancel context.CancelFunc
	t.Context, cancel = context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	answer, err := work(t)
	if err != nil || !t.Reserve(len(answer)) {
		return err
	}
	t.turn.end(ctx)
	_ = t.room.resize(ctx, min(cap(answer), int(t.room.amount)), false) // it only gives back
	return send(answer)
}
