package engine

import (
	"context"
	"slices"

	"endorsed/internal/base/budget"
)

// Decode is Read for a request that came in a message. The caller holds
// so many other bytes, which stay counted while the operation runs.
func (e *Endpoint) Decode(ctx context.Context, payload []byte, held int) (*Operation, []*Error) {
	o := &Operation{endpoint: e, size: held}
	req, err := o.decode(ctx, payload)
	if err == nil {
		err = o.prepare(ctx, req)
	}
	if err != nil {
		return nil, []*Error{err}
	}
	return o, o.errs
}

// Run is Respond for an operation of Decode's. It may be called again, and each
// run has the whole of every limit. The answer is nil if it would have no data.
func (o *Operation) Run(ctx context.Context, root any) (answer []byte, errs []*Error) {
	o.argumentBytes = 0
	c := newCall(ctx, o)
	c.execute(root)
	errs = c.errs
	if c.fatal == nil {
		answer = slices.Clone(c.out)
	}
	c.release()
	held := answer == nil || budget.Of(ctx).Send(ctx, o.size+len(answer))
	if !held {
		return nil, []*Error{busy()}
	}
	return answer, errs
}
