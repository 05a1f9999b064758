package budget

import "context"

// A Share is what one connection's request holds. It is not safe for concurrent use.
//
// Receive, Work, Cover and Send each replace what the last of them asked for.
// They may wait a few seconds, and if they report false the request must be
// refused. A nil Share has no limit.
type Share struct {
	budget  *Budget
	account *account // nil while it holds little
	size    int
	head    int // the part of size that the request's line and headers take
}

// Share returns a share that holds nothing yet.
func (b *Budget) Share() *Share { return &Share{budget: b} }

type contextKey struct{}

// With gives a context its share.
func With(ctx context.Context, s *Share) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// Of returns a context's share, or nil.
func Of(ctx context.Context) *Share {
	s, _ := ctx.Value(contextKey{}).(*Share)
	return s
}

// AddHead counts more of the request's line and headers, which stay until Release.
func (s *Share) AddHead(size int) bool {
	s.head += size
	return s.Receive(context.Background(), 0)
}

// Receive makes room for bytes that will be held for as long as the client likes.
func (s *Share) Receive(ctx context.Context, size int) bool {
	return s == nil || s.budget.take(ctx, s, s.head+size, 0, true)
}

// Work makes room for bytes that the server is about to use.
func (s *Share) Work(ctx context.Context, size int) bool {
	return s == nil || s.budget.take(ctx, s, s.head+size, ordinaryWork, true)
}

// Cover is Work for bytes that are in use already.
func (s *Share) Cover(ctx context.Context, size int) bool {
	return s == nil || s.budget.take(ctx, s, s.head+size, ordinaryWork, s.mostlyCovers(size))
}

// Send counts an answer that is ready for a client, who may be slow to read it.
func (s *Share) Send(ctx context.Context, size int) bool {
	return s == nil || s.budget.take(ctx, s, s.head+size, ordinaryAnswer, s.mostlyCovers(size))
}

// mostlyCovers keeps a request from waiting with much that nobody has counted.
func (s *Share) mostlyCovers(size int) bool { return size <= 2*max(s.size, freeBytes) }

// Shed gives back all but the head.
func (s *Share) Shed() {
	if s != nil {
		s.budget.take(context.Background(), s, s.head, ordinaryWork, false)
	}
}

// Release gives back everything, at the end of a request.
func (s *Share) Release() {
	s.head = 0
	s.Shed()
}

// Counted reports whether the share takes room that others may be waiting for.
func (s *Share) Counted() bool { return s != nil && s.account != nil }
