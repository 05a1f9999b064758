package graphql

import (
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

func (b *Builder) defineResolution() {
	type resolved = *index.Resolution
	o := engine.Define[resolved](b.Builder, "RecordResolution", "What stands behind a URI.")
	o.Get("uri: String!", "The AT URI that was asked about.", func(r resolved) engine.Value { return engine.String(r.URI) })
	o.Get("type: String!", "Its app's word for this kind of record, or else its NSID.", func(r resolved) engine.Value {
		return engine.String(r.Type)
	})
	o.Get("cid: String", "The CID of the version held.", func(r resolved) engine.Value {
		if r.CID == nil {
			return engine.Null
		}
		return engine.String(string(*r.CID))
	})
	o.Get("deleted: Boolean!", "True when no live entity stands behind the URI.", func(r resolved) engine.Value { return engine.Bool(r.Deleted) })
	o.Get("reason: String", "Why it counts as deleted.", func(r resolved) engine.Value { return engine.Optional(string(r.Reason)) })
	o.Get("detail: String", "Each invalid property and the rule that it breaks, even if the record is served.", func(r resolved) engine.Value {
		return engine.Optional(r.Detail)
	})
	o.Get("duplicate: Boolean!", "Whether the CID asked about is the one held.", func(r resolved) engine.Value { return engine.Bool(r.Duplicate) })
	for _, c := range b.Catalog.All {
		for _, end := range b.Catalog.Rules(c.NSID).Ends {
			o.Get(end.Name+": String", "The URI at this end of a link. Null for other records.", func(r resolved) engine.Value {
				return engine.Optional(r.Ends[end.Name])
			})
		}
	}

	b.Root("resolveRecord: RecordResolution", "Resolves a URI in any indexed collection.", func(c *engine.Call) engine.Value {
		resolution, err := Snapshot(c).Resolve(c.Args.Text("uri"), c.Args.Text("cid"))
		if err != nil {
			return engine.Fail(err)
		}
		return engine.Of(&resolution)
	}, engine.Declare("uri: String!", "An AT URI."), engine.Declare("cid: String", "A version to compare with the one held, for duplicate."))
}
