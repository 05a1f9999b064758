package engine

import (
	"context"

	"github.com/vektah/gqlparser/v2/ast"
)

// A hole is a place in the output that waits for a Later value.
type hole struct {
	at    int
	node  *node
	of    *ast.Type
	value Value
}

// What a hole takes, and about what its key does.
const holeBytes, keyBytes = 80, 96

// fillHoles copies the output with the Later values in place. It writes each
// piece that Load returns before it asks for the next, so only one is held.
func (c *Call) fillHoles() {
	holes, draft := c.holes, c.out
	keys := make([]any, len(holes))
	for i, h := range holes {
		keys[i] = h.value.ref
	}
	c.drafted = cap(draft) + len(holes)*(holeBytes+keyBytes)
	c.out, c.spare, c.holes, c.nextCheck = c.spare[:0], draft, holes[:0], 0
	copied := 0
	for filled := 0; filled < len(holes); {
		loaded, err := c.operation.endpoint.Load(c, keys[filled:])
		if err != nil {
			if c.inTime() {
				c.fatal = coded(internal, err)
			}
			return
		}
		if len(loaded) < len(holes) {
			c.allowLongRead()
		}
		for _, text := range loaded {
			h := holes[filled]
			c.out, c.path, copied = append(c.out, draft[copied:h.at]...), c.path[:0], h.at
			c.complete(h.node, h.of, h.value.then(text))
			if !c.withinLimits() {
				return
			}
			filled++
		}
	}
	c.out = append(c.out, draft[copied:]...)
	c.check()
}

// allowLongRead moves the time limit, once: large records take a while to come from a distant store.
func (c *Call) allowLongRead() {
	if c.limit == longReadLimit {
		return
	}
	c.cancel()
	c.limit = longReadLimit
	c.Context, c.cancel = context.WithTimeout(c.request, c.limit)
}
