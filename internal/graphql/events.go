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

	// effect is what the event does to a client's copy of the served records, or "" if nothing.
	effect record.Op
	// entry is the version that is served as the event is sent, if any. It lasts for one run.
	entry index.Entry
}

// invalid is the cause of the delete that stands for an update to such a version.
const invalid record.Cause = "invalid"

func (b *Builder) defineSubscriptions() {
	name := b.typeNames.claim("RecordEvent", "")
	o := engine.Define[*event](b.Builder, name, "A change to a record.")
	o.Get("type: String!", "create, update or delete.", func(e *event) engine.Value { return engine.String(string(e.effect)) })
	o.Get("uri: String!", "The record's AT URI.", func(e *event) engine.Value { return engine.String(e.URI) })
	o.Get("cid: String!", "The CID of the new version. Empty for a delete.", func(e *event) engine.Value {
		if e.effect == record.Delete {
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
			return e.follow(b.Catalog, cmp.Or(call.Args.Text("collection"), "*"))
		}
		e.lookUpVersion(Snapshot(call))
		if e.effect == "" {
			return engine.Null
		}
		return engine.Of(e)
	}, engine.Declare("collection: String", "An NSID, or a prefix such as com.example.*. All if absent."))
	for _, source := range b.Catalog.All {
		c := b.collections[source.NSID]
		description := "Each new version of a record of " + string(c.NSID) + " that meets where, or null for any delete."
		top.Field(c.root+"Events: "+c.name, description, c.resolveEvent, c.whereArgument())
	}
}

func (c *Collection) resolveEvent(call *engine.Call, e *event) engine.Value {
	if e.Op != "" {
		e.lookUp(Snapshot(call))
		if e.effect == "" || e.effect == record.Delete {
			return engine.Null
		}
	}
	switch admitted, err := c.admits(call, e.entry); {
	case err != nil:
		return engine.Fail(err)
	case e.Op == "":
		return e.follow(c.builder.Catalog, string(c.NSID))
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
	return l.Admits(e)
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
func (e *event) lookUp(s *index.Snapshot) {
	if e.Op != record.Delete {
		e.entry = s.Served(e.URI)
	}
	switch {
	case e.Op == record.Delete, e.entry.Exists() && (e.Op == record.Create || e.entry.CID() == e.CID):
		e.effect = e.Op
	case e.Op == record.Update && !e.entry.Exists() && s.Live(e.URI).Exists(): // it is invalid, or is left out by its app's rules
		e.effect = record.Delete
	}
}

// lookUpVersion is lookUp for the event's own version alone. One that is gone is still announced, but has no entry.
func (e *event) lookUpVersion(s *index.Snapshot) {
	if held := s.Entry(e.URI); held.Exists() && held.CID() == e.CID {
		e.lookUp(s)
	} else {
		e.effect = e.Op
	}
}

func (e *event) cause() record.Cause {
	if e.effect != record.Delete {
		return ""
	}
	return cmp.Or(e.Cause, invalid)
}
