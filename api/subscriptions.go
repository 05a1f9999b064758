package api

import (
	"errors"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/record"
	"endorsed/internal/view/changes"
)

// What one socket's subscriptions may come to. Their text is outside the budget.
const (
	maxSubscriptions     = 32
	maxSubscriptionBytes = 64 << 10
)

const (
	tooManySubscriptions engine.Code = "TOO_MANY_SUBSCRIPTIONS"
	rateLimited          engine.Code = "RATE_LIMITED"
	eventsLost           engine.Code = "EVENTS_LOST"
)

// A subscription pulls from the log at its own place, as a reader of /changes does.
type subscription struct {
	request []byte
	reader  changes.Reader
}

// begin answers a query, or starts a subscription.
func (s *session) begin(id string, request []byte) {
	place := s.server.Node.Changes().Now()
	wait := s.server.limiter.charge(s.request)
	if wait > 0 {
		s.fail(id, engine.Errorf(rateLimited, "the limit is %d requests a minute; try again in %d s", s.server.limiter.PerMinute, wait))
		return
	}
	answer, follows, errs := s.queries.Begin(s.ctx, request)
	switch {
	case errs != nil:
		s.fail(id, errs...)
	case answer != nil:
		s.send(id, "next", answer)
		s.send(id, "complete", nil)
	case !s.hasRoom(len(id) + len(request)):
		s.fail(id, engine.Errorf(tooManySubscriptions, "a socket holds at most %d subscriptions, of %d KiB in all", maxSubscriptions, maxSubscriptionBytes>>10))
	default:
		wanted := map[syntax.NSID]bool{}
		for _, nsid := range follows {
			wanted[nsid] = true
		}
		s.subscriptions[id] = &subscription{request, s.server.Node.Changes().Reader(place, wanted, false)}
	}
}

func (s *session) hasRoom(size int) bool {
	for id, sub := range s.subscriptions {
		size += len(id) + len(sub.request)
	}
	return len(s.subscriptions) < maxSubscriptions && size <= maxSubscriptionBytes
}

// advance gives each subscription its next commit. It returns a channel that closes when there may be another.
func (s *session) advance() (more <-chan struct{}) {
	for id, sub := range s.subscriptions {
		batch, wait, err := s.server.nextChanges(s.ctx, &sub.reader)
		if err != nil {
			s.fail(id, explain(err))
			continue
		}
		s.deliver(id, sub.request, batch)
		if wait == nil {
			more = atOnce
		} else if more == nil { // the head may move meanwhile, so the first one's is the one to wait on
			more = wait
		}
	}
	return more
}

var atOnce = func() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

func (s *session) deliver(id string, request []byte, batch []changes.Change) {
	if len(batch) == 0 {
		return
	}
	events := make([]record.Event, len(batch))
	for i, change := range batch {
		events[i] = change.Event
	}
	for answer, errs := range s.queries.Answers(s.ctx, request, events, weigh(batch)) {
		if errs != nil {
			s.fail(id, errs...)
			return
		}
		s.send(id, "next", answer)
	}
}

func explain(err error) *engine.Error {
	if errors.Is(err, changes.ErrTooOld) {
		return engine.Errorf(eventsLost, "%v; read the current state again, then follow from now", err)
	}
	return engine.Errorf(engine.ServerBusy, "%v", err)
}
