// Package graphql serves the index over GraphQL. It builds the schema from the
// catalog's lexicons, turns arguments into index queries and names what they
// return; it filters and joins nothing itself. Apps add to it through an Extension.
// An operation reads one snapshot of the index, and nothing else.
//
// Each file defines a part of the schema beside its resolvers. schema.go puts
// the parts in order and hands out their names. A query for records enters at a
// list (lists.go), which turns its arguments (filters.go) into an index.Query.
// Each node of the page is then an index.Entry, whose properties records.go
// reads, and links.go leads from there to other records.
package graphql

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/fair"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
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
	schema, err := Schema(x.Catalog, extensions)
	schemas := []*engine.Schema{schema}
	if err == nil && slices.ContainsFunc(extensions, func(e Extension) bool { return e.BriefDialect }) {
		schema, err = build(x.Catalog, extensions, true)
		schemas = append(schemas, schema)
	}
	if err != nil {
		return nil, err
	}
	return &Server{engine.Endpoint{Schemas: schemas, Acquire: Source(x)}}, nil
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

// Begin takes the request in a socket's message. It returns the answer if that is a query,
// the collections to follow if it is a subscription, or else why it is refused.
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

// Next runs a subscription for an event, within what is left of the socket's limits. Its JSON is nil if there is nothing to tell.
// The request is decoded anew, mostly from the cache of documents, so that a subscription that waits keeps only its text.
func (s *Server) Next(turn *fair.Turn, request []byte, of record.Event, spent engine.Spent) engine.Result {
	operation, e := s.endpoint.Prepare(turn, engine.Request{Body: request}), &event{logged: of}
	if operation.Errors != nil {
		return engine.Result{Errors: operation.Errors}
	}
	result := operation.Run(e, spent)
	if !result.Data || e.effect == "" {
		result.JSON = nil
	}
	return result
}

// An event is the parent of a subscription's top field. That field is resolved once with no Op as
// the subscription starts, to check its arguments and say what it follows, and then for each event.
//
// The change log may be behind the snapshot, and has records that are not served. So the field
// works out the event's effect: what it does to a client's copy of the served records.
type event struct {
	logged  record.Event
	follows []syntax.NSID
	effect  record.Op   // "" if there is nothing to tell
	entry   index.Entry // the version that is served now, if any
}

// A deletion says what went and why, which a typed field's null does not.
type deletion struct {
	Deleted string        `json:"deleted"`
	Cause   string        `json:"cause"`
	Status  record.Status `json:"status,omitzero"`
}

// invalid is the cause of the delete that stands for an update to a version that is not served.
const invalid record.Cause = "invalid"

func (b *Builder) defineSubscriptions() {
	name := b.typeNames.claim("RecordEvent", "")
	o := engine.Define[*event](b.Builder, name, "A change to a record.")
	o.Text("type: String!", "create, update or delete.", func(e *event) string { return string(e.effect) })
	o.Text("uri: String!", "The record's AT URI.", func(e *event) string { return e.logged.URI })
	o.Text("cid: String!", "The CID of the new version. Empty for a delete.", func(e *event) string {
		if e.effect == record.Delete {
			return ""
		}
		return string(e.logged.CID)
	})
	o.Text("did: String!", "Its author's DID.", func(e *event) string { return string(e.logged.DID()) })
	o.Text("collection: String!", "The NSID of its collection.", func(e *event) string { return string(e.logged.Collection()) })
	o.Text("cause: String", "Why a delete came: author, account, block, cleanup, inactive or invalid. Null for any other event.", (*event).cause)
	o.Text("status: String", "Why the record is hidden, such as deactivated or takendown, if the cause is inactive.", func(e *event) string {
		return string(e.logged.Status)
	})
	const asWas = "The record as it was written. Null for a delete, or if this version is already replaced, in which case a later event follows."
	o.Get("record: JSON", asWas, func(e *event) engine.Value { return asWritten(e.entry) })

	top := engine.Define[*event](b.Builder, "Subscription", "Follows changes as they are stored. Served at /graphql/ws.")
	top.Field("recordEvents: "+name, "Each change to a record.", b.resolveEvent,
		engine.Declare("collection: String", "An NSID, or a prefix such as com.example.*. All if absent."))
	for _, source := range b.Catalog.All {
		c := b.collections[source.NSID]
		description := "Each new version of a record of " + string(source.NSID) + " that meets where. A create sends the newest version. " +
			"Any delete is null, with its URI in extensions.deleted."
		top.Field(c.root+"Events: "+c.name, description, c.resolveEvent, c.whereArgument())
	}
}

// resolveEvent tells of the event's own version alone. One that is gone is still announced, but has no entry.
func (b *Builder) resolveEvent(call *engine.Call, e *event) engine.Value {
	if e.logged.Op == "" {
		return e.follow(b.Catalog, cmp.Or(call.Args.Text("collection"), "*"))
	}
	if current := Snapshot(call).Entry(e.logged.URI); e.logged.Op == record.Delete || current.Exists() && current.CID() == e.logged.CID {
		e.lookUp(call)
	} else {
		e.effect = e.logged.Op
	}
	if e.effect == "" {
		return engine.Null
	}
	return engine.Of(e)
}

func (c *Collection) resolveEvent(call *engine.Call, e *event) engine.Value {
	if e.logged.Op != "" {
		e.lookUp(call)
		if e.effect == "" || e.effect == record.Delete {
			return engine.Null
		}
	}
	switch admitted, err := c.admits(call, e.entry); {
	case err != nil:
		return engine.Fail(err)
	case e.logged.Op == "":
		return e.follow(c.builder.Catalog, string(c.source.NSID))
	case !admitted:
		e.effect = ""
		return engine.Null
	}
	return engine.Of(e.entry)
}

// admits reports whether a record meets a subscription's where. With no record, it only checks the argument.
func (c *Collection) admits(call *engine.Call, e index.Entry) (bool, error) {
	if !call.Args.Has("where") {
		return true, nil
	}
	l, err := c.compile(call, "")
	if err != nil || !e.Exists() {
		return false, err
	}
	return l.selection.Admits(e)
}

func (e *event) follow(catalog *index.Catalog, pattern string) engine.Value {
	e.follows = record.Matching(pattern, catalog.Streamed())
	if e.follows == nil {
		return engine.Fail(engine.Errorf(engine.BadInput, "collection %.100q is not indexed", pattern))
	}
	return engine.Null
}

// lookUp finds the event's effect. A record that has been deleted or hidden since has a delete
// further on, which says why, and one that has been updated since has an update.
func (e *event) lookUp(call *engine.Call) {
	s, op, uri := Snapshot(call), e.logged.Op, e.logged.URI
	if op != record.Delete {
		e.entry = s.Served(uri)
	}
	switch {
	case op == record.Delete, e.entry.Exists() && (op == record.Create || e.entry.CID() == e.logged.CID):
		e.effect = op
	case op == record.Update && !e.entry.Exists() && s.Live(uri).Exists(): // it is invalid, or is left out by its app's rules
		e.effect = record.Delete
	}
	if e.effect == record.Delete {
		call.Extensions = deletion{uri, e.cause(), e.logged.Status}
	}
}

func (e *event) cause() string {
	if e.effect != record.Delete {
		return ""
	}
	return string(cmp.Or(e.logged.Cause, invalid))
}
