// Package graphql serves the index over GraphQL. It builds the schema from the
// catalog's lexicons, turns arguments into index queries and names what they
// return; it filters and joins nothing itself. Apps add to it through an Extension.
//
// A document reads one snapshot of the index, and nothing else.
package graphql

import (
	"net/http"
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

// The error codes that are added to the engine's.
const (
	invalidCursor  engine.Code = "INVALID_CURSOR"
	TooManyAuthors engine.Code = "AUTHORS_FILTER_TOO_LARGE"
	RateLimited    engine.Code = "RATE_LIMITED"
	FilterTooLarge engine.Code = "FILTER_TOO_LARGE"
)

// ListCost is what a list costs, against the engine's limit for an operation.
const ListCost = 1

// A Server is the anonymous endpoint. It takes POST and GET.
type Server struct{ endpoint engine.Endpoint }

// Source makes the Acquire of an endpoint that reads an index.
func Source(x *index.Index) func(*engine.Call) engine.Source {
	return func(call *engine.Call) engine.Source { return x.Acquire().Metered(call.Visit) }
}

// Snapshot returns what a call to such an endpoint reads.
func Snapshot(call *engine.Call) *index.Snapshot { return call.Source.(*index.Snapshot) }

// New builds the schema for the index's catalog.
func New(x *index.Index, extensions []Extension) (*Server, error) {
	s := &Server{engine.Endpoint{Acquire: Source(x)}}
	generations := []bool{false}
	if slices.ContainsFunc(extensions, func(e Extension) bool { return e.Earlier }) {
		generations = append(generations, true)
	}
	for _, earlier := range generations {
		schema, err := recordSchema(x.Catalog, extensions, earlier)
		if err != nil {
			return nil, err
		}
		s.endpoint.Schemas = append(s.endpoint.Schemas, schema)
	}
	return s, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost && r.Method != http.MethodGet {
		RefuseMethod(w, r, "GET, POST")
		return
	}
	s.endpoint.Respond(w, r, engine.Read(w, r), root{})
}

// RefuseMethod answers a request whose method is not among those allowed.
func RefuseMethod(w http.ResponseWriter, r *http.Request, allowed string) {
	w.Header().Set("Allow", allowed)
	engine.Refuse(w, r, http.StatusMethodNotAllowed, engine.Errorf(engine.BadRequest, "this endpoint takes only %s", allowed))
}
