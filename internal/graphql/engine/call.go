package engine

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"endorsed/internal/base/budget"
)

// A Call is an operation being run, as its resolvers see it.
type Call struct {
	// Context ends at the operation's time limit.
	Context context.Context
	// Args are those of the field being resolved.
	Args Args
	// Source is what Endpoint.Acquire gave this run.
	Source Source

	cancel    context.CancelFunc
	operation *Operation
	node      *node // being resolved
	out       []byte
	scratch   []byte
	path      []step
	errs      []*Error
	fatal     *Error // ends the operation with no data

	// rows is all that is spent. nextCheck is the size of the output at which to look at the limits again.
	rows, nextCheck int

	share   *budget.Share
	granted int
}

var calls = sync.Pool{New: func() any { return new(Call) }}

func newCall(ctx context.Context, o *Operation) *Call {
	c := calls.Get().(*Call)
	c.operation, c.share = o, budget.Of(ctx)
	c.Context, c.cancel = context.WithTimeout(ctx, timeLimit)
	return c
}

// reusable is false for a large buffer, which the next operation would hold uncounted.
func (c *Call) reusable() bool {
	const pooledBytes = 96 << 10
	return cap(c.out) <= pooledBytes
}

func (c *Call) release() {
	c.cancel()
	if c.reusable() {
		*c = Call{out: c.out, scratch: c.scratch, path: c.path[:0]}
		calls.Put(c)
	}
}

// Built is a String that is built in the call's own buffer, and so is good only as a resolver's answer.
func (c *Call) Built(build func(text []byte) []byte) Value {
	c.scratch = build(c.scratch[:0])
	return String(unsafe.String(unsafe.SliceData(c.scratch), len(c.scratch)))
}

// Strings is a list of strings, which is built in the same buffer.
func (c *Call) Strings(texts []string) Value {
	list := c.Built(func(json []byte) []byte {
		json = append(json, '[')
		for i, text := range texts {
			if i > 0 {
				json = append(json, ',')
			}
			json = appendQuoted(json, text)
		}
		return append(json, ']')
	})
	return Raw(list.text)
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

// makeRoom lets the output grow by half, so that it seldom has to ask or the output to move.
func (c *Call) makeRoom() bool {
	size := c.operation.size + c.operation.argumentBytes + len(c.out)
	if size <= c.granted {
		return c.fatal == nil
	}
	c.granted = size + len(c.out)/2
	held := c.share.Cover(c.Context, c.granted)
	if !held {
		c.fatal = busy()
		return false
	}
	c.out = slices.Grow(c.out, len(c.out)/2)
	return c.fatal == nil
}

func (c *Call) inTime() bool {
	if c.fatal == nil && c.Context.Err() != nil {
		c.fatal = Errorf(timedOut, "the operation took more than %v", timeLimit)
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
	if len(c.out) > maxResponse {
		c.fatal = Errorf(responseTooLarge, "the answer needs more than %d MiB; ask for fewer records", maxResponse>>20)
	}
	return c.inTime() && c.makeRoom()
}
