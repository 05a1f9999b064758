package api

import (
	"cmp"
	"errors"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/fair"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/node/changes"
)

// What one socket's subscriptions may come to.
const (
	maxSubscriptions     = 32
	maxSubscriptionBytes = 64 << 10
)

const (
	tooManySubscriptions engine.Code = "TOO_MANY_SUBSCRIPTIONS"
	eventsLost           engine.Code = "EVENTS_LOST"
)

type subscription struct {
	id      string
	request []byte
	follows []syntax.NSID
	since   changes.Cursor
	give    func() // the room for its text
}

func withID(id string) func(*subscription) bool {
	return func(sub *subscription) bool { return sub.id == id }
}

func (s *session) drop(ended func(*subscription) bool) {
	s.subscriptions = slices.DeleteFunc(slices.Clone(s.subscriptions), func(sub *subscription) bool {
		if ended(sub) {
			sub.give()
		}
		return ended(sub)
	})
}

// begin answers a query, or starts a subscription.
func (s *session) begin(id string, request []byte) {
	sub := &subscription{id: id, request: request, since: s.server.Node.Changes().Now()}
	if wait := s.server.limiter.charge(s.request); wait > 0 {
		s.fail(id, engine.Errorf(graphql.RateLimited, "the limit is %d requests a minute; try again in %d s", s.server.limiter.PerMinute, wait))
		return
	}
	answered := s.answer(id, func(turn *fair.Turn) (answer []byte, errs []*engine.Error) {
		answer, sub.follows, errs = s.queries.Begin(turn, request)
		return answer, errs
	})
	switch {
	case !answered:
	case sub.follows == nil:
		s.send(id, "complete", nil)
	default:
		s.subscribe(sub)
	}
}

// answer sends what some work makes in a turn, if anything. It reports false if that has ended the operation.
func (s *session) answer(id string, work func(*fair.Turn) ([]byte, []*engine.Error)) bool {
	var errs []*engine.Error
	err := fair.Answer(s.ctx, func(turn *fair.Turn) (answer []byte, _ error) {
		answer, errs = work(turn)
		return answer, nil
	}, func(answer []byte) error {
		if answer != nil {
			s.send(id, "next", answer)
		}
		return nil
	})
	if err != nil {
		errs = []*engine.Error{engine.Busy(err)}
	}
	if errs != nil {
		s.fail(id, errs...)
	}
	return errs == nil
}

func (s *session) subscribe(sub *subscription) {
	own := len(sub.id) + len(sub.request)
	all := own
	for _, other := range s.subscriptions {
		all += len(other.id) + len(other.request)
	}
	if len(s.subscriptions) == maxSubscriptions || all > maxSubscriptionBytes {
		s.fail(sub.id, engine.Errorf(tooManySubscriptions, "a socket holds at most %d subscriptions, of %d KiB in all", maxSubscriptions, maxSubscriptionBytes>>10))
		return
	}
	var err error
	sub.give, err = fair.Take(s.ctx, fair.Subscriptions, own, false)
	if err != nil {
		s.fail(sub.id, engine.Busy(err))
		return
	}
	if len(s.subscriptions) == 0 {
		s.wanted = map[syntax.NSID]bool{}
		s.reader = s.server.Node.Changes().Reader(s.ctx, sub.since, s.wanted, false)
		s.reader.PageBytes = 16 << 10 // it is held uncounted, while the client reads
	}
	for _, nsid := range sub.follows {
		s.wanted[nsid] = true
	}
	s.subscriptions = append(s.subscriptions, sub)
}

// advance delivers the socket's next events. It returns a channel that closes when there may be more.
func (s *session) advance() (more <-chan struct{}) {
	if len(s.subscriptions) == 0 {
		return nil
	}
	var batch []changes.Change
	err := fair.Work(s.ctx, func(*fair.Turn) (err error) { // which spends nothing, and so is not called twice
		batch, more, err = s.reader.Next()
		return err
	})
	if err != nil {
		for _, sub := range s.subscriptions {
			s.fail(sub.id, explain(err))
		}
		return nil
	}
	for _, change := range batch {
		s.deliver(change)
	}
	return cmp.Or(more, atOnce)
}

// deliver gives one allowance to all the subscriptions that follow an event. One that passes it
// is ended, and what it took is not held against the others.
func (s *session) deliver(change changes.Change) {
	var spent engine.Spent
	for _, sub := range s.subscriptions {
		if !change.Cursor.Beyond(sub.since) || !slices.Contains(sub.follows, change.Collection()) || s.ctx.Err() != nil {
			continue
		}
		var result engine.Result
		answered := s.answer(sub.id, func(turn *fair.Turn) ([]byte, []*engine.Error) {
			result = s.queries.Next(turn, sub.request, change.Event, spent)
			if !result.Data {
				return nil, result.Errors
			}
			return result.JSON, nil
		})
		if answered {
			spent = result.Spent
		}
	}
}

var atOnce = func() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

func explain(err error) *engine.Error {
	if errors.Is(err, changes.ErrTooOld) {
		return engine.Errorf(eventsLost, "%v; read the current state again, then follow from now", err)
	}
	return engine.Busy(err)
}
