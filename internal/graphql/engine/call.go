package engine

import (
	"context"
	"sync"
	"time"
)

// A Call is an operation being run, as its resolvers see it.
type Call struct {
	// Context ends at the operation's time limit.
	Context context.Context
	// Args are those of the field being resolved.
	Args Args

	request context.Context
	cancel  context.CancelFunc
	limit   time.Duration

	operation  *Operation
	out, spare []byte
	holes      []hole
	path       []step
	errs       []*Error
	fatal      *Error // ends the operation with no data

	cost, rows, nextCheck int
	drafted               int // the size of the output with holes, while they are filled
	heavy                 bool
}

var (
	calls = sync.Pool{New: func() any { return new(Call) }}
	// heavyCalls is shared by all endpoints, as the process's memory is.
	heavyCalls = make(chan struct{}, maxHeavy)
)

func newCall(ctx context.Context, o *Operation) *Call {
	c := calls.Get().(*Call)
	c.request, c.limit, c.operation = ctx, timeLimit, o
	c.Context, c.cancel = context.WithTimeout(ctx, c.limit)
	return c
}

func (c *Call) release() {
	c.cancel()
	if c.heavy {
		<-heavyCalls
	}
	const pooledHoles = 1024
	if cap(c.out)+cap(c.spare) <= 2*heavyBytes && cap(c.holes) <= pooledHoles {
		clear(c.holes[:cap(c.holes)]) // or the pool would keep their keys alive
		*c = Call{out: c.out, spare: c.spare, holes: c.holes, path: c.path}
		calls.Put(c)
	}
}

// Spend charges the operation for work that a resolver is about to do. If it
// reports false the operation is over, and the resolver should answer Null.
func (c *Call) Spend(cost int) bool {
	c.cost += cost
	if c.cost > maxCost {
		c.fatal = Errorf(TooComplex, "the operation costs more than %d; ask for fewer lists or shorter ones, or narrow their filters", maxCost)
	}
	return c.inTime()
}

// Visit is Spend for rows that are read one by one. It is cheap enough to call for each.
func (c *Call) Visit(rows int) bool {
	c.rows += rows
	cost := c.rows / rowsPerCost
	c.rows %= rowsPerCost
	return c.Spend(cost)
}

// Hold asks to keep size bytes in memory, and may wait for other large
// operations to finish. If it reports false the operation is over.
func (c *Call) Hold(size int) bool {
	switch {
	case size > maxResponse:
		c.fatal = Errorf(responseTooLarge, "the answer needs more than %d MiB; ask for fewer records", maxResponse>>20)
	case size > heavyBytes && !c.heavy:
		select {
		case heavyCalls <- struct{}{}:
			c.heavy = true
		case <-c.Context.Done():
		}
		return c.inTime()
	}
	return c.fatal == nil
}

func (c *Call) inTime() bool {
	if c.fatal == nil && c.Context.Err() != nil {
		c.fatal = Errorf(timedOut, "the operation took more than %v", c.limit)
	}
	return c.fatal == nil
}

// withinLimits is cheap enough to ask after every value: it looks again only
// when the output has grown a little.
func (c *Call) withinLimits() bool {
	return c.fatal == nil && (len(c.out) < c.nextCheck || c.check())
}

func (c *Call) check() bool {
	c.nextCheck = len(c.out) + 2048
	return c.Hold(len(c.out)+len(c.holes)*holeBytes) && c.inTime()
}
