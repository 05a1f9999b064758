package graphql

import (
	"context"
	"iter"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/record"
)

// Begin takes the request in a socket's message. It gives one of a query's
// answer, the collections that a subscription follows, and a refusal.
func (s *Server) Begin(ctx context.Context, request []byte) (answer []byte, follows []syntax.NSID, errs []*engine.Error) {
	operation, errs := s.endpoint.Decode(ctx, request, 0)
	if errs != nil {
		return nil, nil, errs
	}
	if !operation.IsSubscription() {
		answer, errs = operation.Run(ctx, root{})
		if answer == nil {
			return nil, nil, errs
		}
		return answer, nil, nil
	}
	start := new(event)
	_, errs = operation.Run(ctx, start)
	if errs != nil {
		return nil, nil, errs
	}
	if start.follows == nil {
		return nil, nil, []*engine.Error{engine.Errorf(engine.BadInput, "a directive skips the subscription's only field")}
	}
	return nil, start.follows, nil
}

// Answers runs a subscription for each of a commit's events, which take held
// bytes. It yields answers, and last any errors that end the subscription.
//
// The request is decoded anew, mostly from the cache of documents, so that a
// subscription that waits holds only its text.
func (s *Server) Answers(ctx context.Context, request []byte, events []record.Event, held int) iter.Seq2[[]byte, []*engine.Error] {
	return func(yield func([]byte, []*engine.Error) bool) {
		operation, errs := s.endpoint.Decode(ctx, request, held)
		if errs != nil {
			yield(nil, errs)
			return
		}
		for i := range events {
			e := &event{Event: events[i]}
			answer, errs := operation.Run(ctx, e)
			switch {
			case answer == nil:
				yield(nil, errs)
				return
			case e.effect == "":
				continue
			case e.effect == record.Delete:
				answer = withDeletion(answer, e)
			}
			if !yield(answer, nil) {
				return
			}
		}
	}
}

// withDeletion adds to an answer what went and why, which a typed field's null does not say.
func withDeletion(answer []byte, e *event) []byte {
	extensions, _ := json.Marshal(struct { // strings cannot fail
		Deleted string        `json:"deleted"`
		Cause   record.Cause  `json:"cause"`
		Status  record.Status `json:"status,omitzero"`
	}{e.URI, e.cause(), e.Status}, jsontext.AllowInvalidUTF8(true))
	return slices.Concat(answer[:len(answer)-1], []byte(`,"extensions":`), extensions, []byte("}"))
}
