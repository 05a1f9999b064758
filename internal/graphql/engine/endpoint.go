package engine

import (
	"cmp"
	"net/http"
	"sync"

	"github.com/vektah/gqlparser/v2/ast"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
)

// An Endpoint answers requests. It is safe for concurrent use.
type Endpoint struct {
	// Schemas are tried in order, until a document is valid in one. Validation
	// errors and introspection always come from the first.
	Schemas []*Schema
	// Acquire returns what one run of an operation reads.
	Acquire func(*Call) Source
	// ErrorStatus is the HTTP status of a plain JSON response with GraphQL errors; 200 if zero.
	ErrorStatus int

	prepared  sync.Once
	documents *lru.Cache[string, *document]
}

// A Source is the data at one moment. Every field of an operation is resolved from the same one.
type Source interface {
	// Err says why nothing that was read may be used. It is taken to pass.
	Err() error
	Release()
}

// An Operation is a request that has been decoded in a turn: ready to run in it, or else to be refused.
type Operation struct {
	// Errors is nil if it can run.
	Errors []*Error

	endpoint      *Endpoint
	turn          *fair.Turn
	schema        *Schema
	definition    *ast.OperationDefinition
	variables     Args
	argumentBytes int
}

// Prepare decodes and validates a request.
func (e *Endpoint) Prepare(turn *fair.Turn, sent Request) *Operation {
	o := &Operation{endpoint: e, turn: turn}
	req, err := sent.decode(turn)
	if err == nil {
		err = o.prepare(req)
	}
	if err != nil {
		o.Errors = []*Error{err}
	}
	return o
}

func (o *Operation) prepare(req request) (err *Error) {
	if req.query == "" && req.persisted {
		// On these very words Apollo's clients send the query, and no more hashes.
		return Errorf(notPersisted, "PersistedQueryNotSupported")
	}
	if req.query == "" {
		return refusal(BadRequest, "the request has no query")
	}
	var doc *document
	doc, o.Errors = o.document(req.query)
	if doc == nil {
		return nil
	}
	o.schema, o.definition = doc.schema, doc.Operations.ForName(req.operationName)
	switch {
	case o.definition == nil && req.operationName == "":
		return Errorf(BadInput, "operationName is needed unless the query has exactly one operation")
	case o.definition == nil:
		return Errorf(BadInput, "the query has no operation named %q", req.operationName)
	}
	o.variables, err = coerceVariables(o.schema.types, o.definition, req.variables)
	return err
}

// IsMutation reports whether the request selects a mutation.
func (o *Operation) IsMutation() bool {
	return o.definition != nil && o.definition.Operation == ast.Mutation
}

// IsSubscription reports whether the request selects a subscription.
func (o *Operation) IsSubscription() bool {
	return o.definition != nil && o.definition.Operation == ast.Subscription
}

// Respond runs a request, with root as the parent of its top fields.
func (e *Endpoint) Respond(w http.ResponseWriter, r *http.Request, sent Request, root any) {
	mediaType := negotiate(r)
	invalid, failed := e.errorStatuses(mediaType)
	var status int
	err := fair.Answer(r.Context(), func(turn *fair.Turn) ([]byte, error) {
		o := e.Prepare(turn, sent)
		if o.IsSubscription() {
			o.Errors = []*Error{Errorf(validationFailed, "a subscription needs a WebSocket: connect to /graphql/ws with the protocol graphql-transport-ws")}
		}
		result := Result{Errors: o.Errors}
		if o.Errors == nil {
			result = o.Run(root, Spent{})
		}
		switch {
		case len(result.Errors) == 0:
			status = http.StatusOK
		case o.Errors != nil || result.Errors[0].status != 0:
			status, result.JSON = cmp.Or(result.Errors[0].status, invalid), encodeRefusal(result.Errors)
		default:
			status = failed
		}
		return result.JSON, nil
	}, func(answer []byte) error {
		send(w, mediaType, status, answer)
		return nil
	})
	if err != nil {
		Refuse(w, r, http.StatusServiceUnavailable, Busy(err))
	}
}
