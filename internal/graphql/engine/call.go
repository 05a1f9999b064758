package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"endorsed/internal/base/budget"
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
	node       *node // being resolved
	out, spare []byte
	holes      []hole
	path       []step
	errs       []*Error
	fatal      *Error // ends the operation with no data

	// rows is all that is spent. nextCheck is the size of the output at which to look at the limits again.
	rows, nextCheck int

	share   *budget.Share
	granted int
	// While holes are filled, drafted is the size of the output that has them, and loaded that of the largest piece.
	drafted, loaded int
}

var calls = sync.Pool{New: func() any { return new(Call) }}

func newCall(ctx context.Context, o *Operation) *Call {
	c := calls.Get().(*Call)
	c.request, c.limit, c.operation, c.share = ctx, timeLimit, o, budget.Of(ctx)
	c.Context, c.cancel = context.WithTimeout(ctx, c.limit)
	return c
}

// reusable is false for large buffers, which the next operation would hold uncounted.
func (c *Call) reusable() bool {
	const pooledBytes, pooledHoles = 96 << 10, 512
	return cap(c.out)+cap(c.spare) <= pooledBytes && cap(c.holes) <= pooledHoles
}

func (c *Call) release() {
	c.cancel()
	if c.reusable() {
		clear(c.holes[:cap(c.holes)]) // or the pool would keep their keys alive
		*c = Call{out: c.out, spare: c.spare, holes: c.holes, path: c.path}
		calls.Put(c)
	}
}

// Spend charges the operation for work that a resolver is about to do. If it
// reports false the operation is over, and the resolver should answer Null.
func (c *Call) Spend(cost int) bool { return c.Visit(cost * rowsPerCost) }

// Visit is Spend for rows that are read one by one. It is cheap enough to call for each.
func (c *Call) Visit(rows int) bool {
	c.rows += rows
	if c.rows/rowsPerCost > maxCost {
		c.fatal = Errorf(TooComplex, "the operation costs more than %d; ask for fewer lists or shorter ones, or narrow their filters", maxCost)
	}
	return c.inTime()
}

// Hold makes room for what Endpoint.Load is about to read, and may wait for
// other requests to finish. If it reports false the operation is over.
func (c *Call) Hold(size int) bool {
	c.loaded = max(c.loaded, size)
	return c.makeRoom(c.share.Work)
}

// makeRoom lets the output grow by half, so that it seldom has to ask or the output to move.
func (c *Call) makeRoom(ask func(context.Context, int) bool) bool {
	size := c.operation.size + c.operation.argumentBytes + c.drafted + c.loaded + len(c.out) + len(c.holes)*(holeBytes+keyBytes)
	if size <= c.granted {
		return c.fatal == nil
	}
	c.granted = size + len(c.out)/2
	held := ask(c.Context, c.granted)
	if !held {
		c.fatal = busy()
		return false
	}
	c.out = slices.Grow(c.out, len(c.out)/2)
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
	if len(c.out)+len(c.holes)*holeBytes > maxResponse {
		c.fatal = Errorf(responseTooLarge, "the answer needs more than %d MiB; ask for fewer records", maxResponse>>20)
	}
	return c.inTime() && c.makeRoom(c.share.Cover)
}
