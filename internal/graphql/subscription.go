package graphql

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/base/fair"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/record"
)

// Begin takes the request in a socket's message. It gives one of a query's
// answer, the collections that a subscription follows, and a refusal.
func (s *Server) Begin(turn *fair.Turn, request []byte) (answer []byte, follows []syntax.NSID, errs []*engine.Error) {
	operation, start := s.endpoint.Prepare(turn, engine.Request{Body: request}), new(event)
	if operation.Errors != nil {
		return nil, nil, operation.Errors
	}
	if !operation.IsSubscription() {
		result := operation.Run(root{}, engine.Spent{})
		if !result.Data {
			return nil, nil, result.Errors
		}
		return result.JSON, nil, nil
	}
	if result := operation.Run(start, engine.Spent{}); len(result.Errors) > 0 {
		return nil, nil, result.Errors
	}
	if start.follows == nil {
		return nil, nil, []*engine.Error{engine.Errorf(engine.BadInput, "a directive skips the subscription's only field")}
	}
	return nil, start.follows, nil
}

// Next runs a subscription for an event, on what is left of an allowance. Its JSON is nil if there is nothing to tell.
// The request is decoded anew, mostly from the cache of documents, so that a subscription that waits holds only its text.
func (s *Server) Next(turn *fair.Turn, request []byte, of record.Event, spent engine.Spent) engine.Result {
	operation, e := s.endpoint.Prepare(turn, engine.Request{Body: request}), &event{Event: of}
	if operation.Errors != nil {
		return engine.Result{Errors: operation.Errors}
	}
	result := operation.Run(e, spent)
	switch {
	case !result.Data || e.effect == "":
		result.JSON = nil
	case e.effect == record.Delete:
		result.JSON = withDeletion(result.JSON, e)
	}
	return result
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
