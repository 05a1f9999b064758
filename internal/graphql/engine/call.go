package engine

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"endorsed/internal/base/fair"
)

// A Call is an operation being run, as its resolvers see it.
type Call struct {
	// Context ends at the operation's time limit.
	Context context.Context
	// Args are those of the field being resolved.
	Args Args
	// Source is what Endpoint.Acquire gave this run.
	Source Source

	operation *Operation
	node      *node // being resolved
	out       []byte
	scratch   []byte
	path      []step
	errs      []*Error
	fatal     *Error // ends the operation with no data

	// spent begins with what others have spent of the same allowance. checked is the size of the output at the last look at the limits.
	spent             Spent
	checked, reserved int
	// tight is set once the answer has proved too large, which makes its pages end early.
	tight bool
}

// Spent is how much of one allowance some runs have taken.
type Spent struct{ rows, bytes int }

// A Result is an answer. Without Data, its errors have ended the run.
type Result struct {
	JSON   []byte
	Errors []*Error
	Data   bool
	Spent  Spent
}

// calls keeps those whose buffers are at most pooledBytes.
var calls = sync.Pool{New: func() any { return new(Call) }}

const pooledBytes = 96 << 10

// Run runs a valid operation on what is left of an allowance, with root as the parent of its top fields.
func (o *Operation) Run(root any, spent Spent) Result {
	c := calls.Get().(*Call)
	c.Context, c.operation, c.spent = o.turn.Context, o, spent
	c.execute(root)
	result := Result{c.out, c.errs, c.fatal == nil, Spent{c.spent.rows, spent.bytes + len(c.out)}}
	if c.reserved == 0 { // a slow reader must keep no more in memory than is counted
		result.JSON = slices.Clone(c.out)
	}
	if cap(c.out) <= pooledBytes {
		*c = Call{out: c.out, scratch: c.scratch, path: c.path[:0]}
		calls.Put(c)
	}
	return result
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
func (c *Call) Spend(cost int) bool { return c.charge(cost*rowsPerCost, cost*turnRowsPerCost) }

// Visit is Spend for rows that are read one by one. It is cheap enough to call for each.
func (c *Call) Visit(rows int) bool { return c.charge(rows, rows) }

// EndTurn lets other operations run while this one waits for the store.
func (c *Call) EndTurn() { c.operation.turn.End() }

func (c *Call) charge(rows, ofTurn int) bool {
	c.spent.rows += rows
	switch {
	case c.fatal != nil:
	case c.spent.rows/rowsPerCost > maxCost:
		c.fatal = Errorf(TooComplex, "the operation costs more than %d; ask for fewer lists or shorter ones, or narrow their filters", maxCost)
	case !c.operation.turn.Spend(ofTurn): // or else it has outgrown its turn, and will run again
		c.fatal = Errorf(timedOut, "the operation took more than %v", fair.TimeLimit)
	}
	return c.fatal == nil
}

var errTooLarge = Errorf(responseTooLarge, "the answer needs more than %d MiB; ask for fewer records", maxResponse>>20)

// room is how much the output may still grow.
func (c *Call) room() int { return maxResponse - c.spent.bytes - len(c.out) }

// withinLimits is cheap enough to ask after every value: it looks again only
// when the output has grown a little.
func (c *Call) withinLimits() bool {
	grown := len(c.out) - c.checked
	if grown < 2048 {
		return c.fatal == nil
	}
	c.checked = len(c.out)
	if c.fatal == nil && c.room() < 0 {
		c.fatal = errTooLarge
	}
	// A large output doubles, with room reserved for it. append would move it five times as often.
	if c.fatal == nil && len(c.out) > max(c.reserved, pooledBytes) {
		c.reserved = min(2*len(c.out), maxResponse)
		if c.operation.turn.Reserve(c.reserved) {
			c.out = append(make([]byte, 0, c.reserved+pooledBytes), c.out...)
		}
	}
	return c.charge(0, grown/answerBytesPerRow)
}
