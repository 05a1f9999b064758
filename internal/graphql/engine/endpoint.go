package engine

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/vektah/gqlparser/v2/ast"

	"endorsed/internal/base/budget"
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

// An Operation is a request that has been read: ready to run, or else to be refused.
type Operation struct {
	endpoint   *Endpoint
	schema     *Schema
	definition *ast.OperationDefinition
	variables  Args
	errs       []*Error

	argumentBytes int
	size          int // of the request, decoded
}

// Read takes the operation from a POST's body, or from any other request's URL.
func (e *Endpoint) Read(w http.ResponseWriter, r *http.Request) *Operation {
	o := &Operation{endpoint: e}
	req, err := o.readRequest(w, r)
	if err == nil {
		err = o.prepare(r.Context(), req)
	}
	if o.IsSubscription() {
		err = Errorf(validationFailed, "a subscription needs a WebSocket: connect to /graphql/ws with the protocol graphql-transport-ws")
	}
	if err != nil {
		o.errs = []*Error{err}
	}
	return o
}

// grow makes room for more of the decoded request.
func (o *Operation) grow(ctx context.Context, size int) bool {
	o.size += size
	return budget.Of(ctx).Work(ctx, o.size)
}

func (o *Operation) prepare(ctx context.Context, req request) (err *Error) {
	if req.query == "" && req.persisted {
		// On these very words Apollo's clients send the query, and no more hashes.
		return Errorf(notPersisted, "PersistedQueryNotSupported")
	}
	if req.query == "" {
		return refusal(BadRequest, "the request has no query")
	}
	var doc *document
	doc, o.errs = o.document(ctx, req.query)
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
	held := o.grow(ctx, req.variableBytes())
	if !held {
		return busy()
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

// Valid reports whether the operation will run.
func (o *Operation) Valid() bool { return o.errs == nil }

// Respond runs the operation, with root as the parent of its top fields.
func (o *Operation) Respond(w http.ResponseWriter, r *http.Request, root any) {
	ctx, mediaType := r.Context(), negotiate(r)
	invalid, failed := o.endpoint.errorStatuses(mediaType)
	if !o.Valid() {
		Refuse(w, r, cmp.Or(o.errs[0].status, invalid), o.errs...)
		return
	}
	c := newCall(ctx, o)
	c.execute(root)
	// A slow reader must keep only the answer in memory, not a Call's larger buffers.
	answer, errs := c.out, c.errs
	switch {
	case len(answer) <= bufferBytes:
		buffer := buffers.Get().(*[bufferBytes]byte)
		defer buffers.Put(buffer)
		answer = append(buffer[:0], answer...)
	case c.reusable():
		answer = slices.Clone(answer)
	}
	c.release()
	share := budget.Of(ctx)
	refused := len(errs) > 0 && errs[0].Extensions.Code == ServerBusy
	if refused || !share.Send(ctx, cap(answer)) {
		share.Shed()
		Refuse(w, r, http.StatusServiceUnavailable, busy())
		return
	}
	if share.Counted() { // others may wait for this reader
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	}
	status := http.StatusOK
	if errs != nil {
		status = failed
	}
	send(w, mediaType, status, answer)
}
