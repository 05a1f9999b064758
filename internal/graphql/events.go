package graphql

import (
	"cmp"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// An event is the parent of a subscription's top field. With no Op it stands
// for the subscription's start, at which that field only says what it follows.
type event struct {
	record.Event
	follows []syntax.NSID

	// entry is the version that is served as the event is sent, if any. The log has no bodies.
	entry index.Entry
	// past is set for a version that is gone, which is still announced but has no entry.
	past bool
	// unserved is set for a version that is still held, but is invalid or is left out by its app's rules.
	unserved bool
}

// invalid is the cause of the delete that stands for an update to such a version.
const invalid record.Cause = "invalid"

func (b *Builder) defineSubscriptions() {
	name := b.typeNames.claim("RecordEvent", "")
	o := engine.Define[*event](b.Builder, name, "A change to a record.")
	o.Get("type: String!", "create, update or delete.", func(e *event) engine.Value { return engine.String(string(e.effect())) })
	o.Get("uri: String!", "The record's AT URI.", func(e *event) engine.Value { return engine.String(e.URI) })
	o.Get("cid: String!", "The CID of the new version. Empty for a delete.", func(e *event) engine.Value {
		if e.effect() == record.Delete {
			return engine.String("")
		}
		return engine.String(string(e.CID))
	})
	o.Get("did: String!", "Its author's DID.", func(e *event) engine.Value { return engine.String(string(e.DID())) })
	o.Get("collection: String!", "The NSID of its collection.", func(e *event) engine.Value { return engine.String(string(e.Collection())) })
	o.Get("cause: String", "Why a delete came: author, account, block, cleanup, inactive or invalid. Null for any other event.", func(e *event) engine.Value {
		return engine.Optional(string(e.cause()))
	})
	o.Get("status: String", "Why the record is hidden, such as deactivated or takendown, if the cause is inactive.", func(e *event) engine.Value {
		return engine.Optional(string(e.Status))
	})
	o.Get("record: JSON", "As it was written. Null for a delete, and for a version that a later event replaces.", func(e *event) engine.Value {
		if !e.entry.Exists() {
			return engine.Null
		}
		return asWritten(e.entry)
	})

	top := engine.Define[*event](b.Builder, "Subscription", "Follows changes as they are stored. Served at /graphql/ws.")
	top.Field("recordEvents: "+name, "Each change to a record.", func(call *engine.Call, e *event) engine.Value {
		if e.Op == "" {
			return e.follow(b.Index.Catalog, cmp.Or(call.Args.Text("collection"), "*"))
		}
		e.lookUpVersion(b.Index)
		if e.effect() == "" {
			return engine.Null
		}
		return engine.Of(e)
	}, engine.Declare("collection: String", "An NSID, or a prefix such as com.example.*. All if absent."))
	for _, source := range b.Index.Catalog.All {
		c := b.collections[source.NSID]
		top.Get(c.root+"Events: "+c.name, "Each new version of a record of "+string(c.NSID)+", or null for a delete.", func(e *event) engine.Value {
			if e.Op == "" {
				return e.follow(b.Index.Catalog, string(c.NSID))
			}
			e.lookUp(b.Index.Snapshot())
			if e.effect() == "" || e.effect() == record.Delete {
				return engine.Null
			}
			return engine.Of(e.entry)
		})
	}
}

func (e *event) follow(catalog *index.Catalog, pattern string) engine.Value {
	e.follows = record.Matching(pattern, catalog.Streamed())
	if e.follows == nil {
		return engine.Fail(engine.Errorf(engine.BadInput, "collection %.100q is not indexed", pattern))
	}
	return engine.Null
}

// lookUp is called as the top field is resolved, so that a run that met a stale body finds the new version.
func (e *event) lookUp(s *index.Snapshot) {
	if e.Op != record.Delete {
		e.entry = s.Served(e.URI)
		e.unserved = !e.entry.Exists() && s.Live(e.URI).Exists()
	}
}

// lookUpVersion is lookUp for the event's own version alone.
func (e *event) lookUpVersion(x *index.Index) {
	held := x.Entry(e.URI)
	e.entry, e.past = index.Entry{}, !held.Exists() || held.CID() != e.CID
	if !e.past {
		e.lookUp(held.Snapshot())
	}
}

// replaced reports whether a later event has the version that is served.
func (e *event) replaced() bool { return e.entry.Exists() && e.entry.CID() != e.CID }

// effect is what the event does to a client's copy of the served records, or "" if nothing.
// A record that has been deleted or hidden since has a delete further on, which says why.
func (e *event) effect() record.Op {
	switch {
	case e.past, e.Op == record.Delete:
		return e.Op
	case e.Op == record.Update && e.unserved:
		return record.Delete
	case !e.entry.Exists(), e.Op == record.Update && e.replaced():
		return ""
	}
	return e.Op
}

func (e *event) cause() record.Cause {
	if e.effect() != record.Delete {
		return ""
	}
	return cmp.Or(e.Cause, invalid)
}
