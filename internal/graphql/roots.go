package graphql

import (
	"errors"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// defineGenericRoots defines the lists that give any collection's records as JSON. Their names are hyperindex's.
func (b *Builder) defineGenericRoots() {
	b.defineGeneric("GenericRecord", "GenericRecord")
	b.Root("records: GenericRecordConnection", "The records of one collection, as JSON.", func(call *engine.Call) engine.Value {
		return answer(compileOwn(call, index.Query{Collections: b.oneOrAll(call.Args)}))
	}, append([]engine.Declaration{engine.Declare("collection: String!", "The collection's NSID.")}, listArguments("20")...)...)

	b.Root("search: GenericRecordConnection", "The records that have every word of a query, or that point at a URI or a DID.", b.search,
		append([]engine.Declaration{
			engine.Declare("query: String!", "A URI, a DID or some words. "+searchRules),
			engine.Declare("collection: String", "The NSID of the collection to search. Without it, all."),
		}, listArguments("20")...)...)

	node := b.defineGeneric("RecordTimeline", "RecordTimelineNode")
	node.Text("createdAt: DateTime!", "When it was made, by its author's clock, in UTC.", func(e index.Entry) string {
		return normalize.Timestamp(e.Cursor(byOwnTime).Number)
	})
	b.Builder.Input("RecordTimelineCollectionFilterInput", "Chooses collections.", engine.Declare("in: [String!]!", "Their NSIDs. Those that are not indexed are ignored, but one must be."))
	b.Builder.Input("RecordTimelineWhereInput", "Chooses the records of a timeline.",
		engine.Declare("collection: RecordTimelineCollectionFilterInput!", "The collections to merge."),
		engine.Declare("did: "+didFilter, "Their author's DID."))
	b.Root("recordTimeline: RecordTimelineConnection!", "The records of some collections that have a createdAt, newest first.", b.timeline,
		append([]engine.Declaration{engine.Declare("where: RecordTimelineWhereInput!", "Which records to list.")}, listArguments("50")...)...)
}

func (b *Builder) defineGeneric(prefix, name string) engine.Object[index.Entry] {
	b.defineRecordConnection(prefix+"Connection", prefix+"Edge", name, engine.Of[index.Entry])
	node := engine.Define[index.Entry](b.Builder, name, "A record of any collection.")
	b.addCommonFields(node)
	node.Text("collection: String!", "The NSID of its collection.", func(e index.Entry) string { return string(e.Collection().NSID) })
	node.Text("indexedAt: DateTime!", "When this version was first stored.", func(e index.Entry) string { return normalize.Timestamp(e.IndexedAt()) })
	node.Get("value: JSON!", "The record as it was written.", asWritten)
	return node
}

func (b *Builder) search(call *engine.Call) engine.Value {
	query := call.Args.Text("query")
	if strings.TrimSpace(query) == "" {
		return engine.Fail(errors.New("query is blank"))
	}
	return answer(compileOwn(call, index.Query{Collections: b.oneOrAll(call.Args), Search: query, SearchLinks: true}))
}

var byOwnTime = index.Order{Field: index.OwnTime}

func (b *Builder) timeline(call *engine.Call) engine.Value {
	where := call.Args.Object("where")
	nsids := where.Object("collection").Texts("in")
	collections := slices.DeleteFunc(b.Catalog.Streamed(), func(nsid syntax.NSID) bool { return !slices.Contains(nsids, string(nsid)) })
	if len(collections) == 0 {
		return engine.Fail(errors.New("where.collection.in names no collection that is indexed"))
	}
	var reader whereReader
	ofAuthors := index.Condition{All: reader.tests("did", input{}, where.Object("did"))}
	if reader.err != nil {
		return engine.Fail(reader.err)
	}
	return answer(compileOwn(call, index.Query{Collections: collections, Order: byOwnTime, Where: ofAuthors}))
}

// oneOrAll reads an optional argument "collection".
func (b *Builder) oneOrAll(args engine.Args) []syntax.NSID {
	if args.Has("collection") {
		return []syntax.NSID{syntax.NSID(args.Text("collection"))}
	}
	return b.Catalog.Streamed()
}

func (b *Builder) defineResolution() {
	type resolved = *index.Resolution
	o := engine.Define[resolved](b.Builder, "RecordResolution", "What the index has at a URI, and why it is not served if it is not.")
	o.Text("uri: String!", "The AT URI that was asked about.", func(r resolved) string { return r.URI })
	o.Text("type: String!", "Its app's word for this kind of record, or else its NSID.", func(r resolved) string { return r.Type })
	o.Get("cid: String", "The CID of the stored version.", func(r resolved) engine.Value {
		if r.CID == nil {
			return engine.Null
		}
		return engine.String(string(*r.CID))
	})
	o.Get("deleted: Boolean!", "True if no record is served at the URI.", func(r resolved) engine.Value { return engine.Bool(r.Deleted) })
	o.Text("reason: String", "Why it is not served, such as never_seen, inactive or invalid. /openapi.json lists them all.", func(r resolved) string {
		return string(r.Reason)
	})
	o.Text("detail: String", "Each invalid property and the rule that it breaks, even if the record is served.", func(r resolved) string { return r.Detail })
	o.Get("duplicate: Boolean!", "Whether the CID asked about is the stored one.", func(r resolved) engine.Value { return engine.Bool(r.Duplicate) })
	for _, c := range b.Catalog.All {
		for _, end := range b.Catalog.Rules(c.NSID).Ends {
			o.Text(end.Name+": String", "The URI at this end of a link. Null for other records.", func(r resolved) string { return r.Ends[end.Name] })
		}
	}

	b.Root("resolveRecord: RecordResolution", "Says whether a record is served, and why not.", func(c *engine.Call) engine.Value {
		resolution, err := Snapshot(c).Resolve(c.Args.Text("uri"), c.Args.Text("cid"))
		if err != nil {
			return engine.Fail(err)
		}
		return engine.Of(&resolution)
	}, engine.Declare("uri: String!", "An AT URI."), engine.Declare("cid: String", "A version to compare with the stored one, for duplicate."))
}

var activeOnly = engine.Declare("activeOnly: Boolean = true", "If false, a labeler's newest label of each value counts even if it is a negation, has expired or is on another version.")

func (b *Builder) defineLabels() {
	label := engine.Define[record.Label](b.Builder, "ExternalLabel", "A label from a labeler that this server follows.")
	label.Text("src: String!", "The labeler's DID.", func(l record.Label) string { return string(l.Src) })
	label.Text("uri: String!", "The DID or AT URI that is labelled.", func(l record.Label) string { return l.URI })
	label.Text("cid: String", "The version that is labelled, if the labeler named one.", func(l record.Label) string { return l.CID })
	label.Text("val: String!", "What the label says.", func(l record.Label) string { return l.Val })
	label.Text("cts: String!", "When the labeler made it, as written.", func(l record.Label) string { return l.CTS })
	label.Get("neg: Boolean!", "Whether it takes back an earlier label.", func(l record.Label) engine.Value { return engine.Bool(l.Neg) })
	label.Get("exp: String", "When it expires, if ever.", func(l record.Label) engine.Value {
		if l.Exp == 0 {
			return engine.Null
		}
		return engine.String(normalize.Timestamp(l.Exp))
	})
	label.Get("ver: Int", "Always null: the version is not kept.", func(record.Label) engine.Value { return engine.Null })

	b.AddToAll("labels: [String!]!", "The distinct values of the labels that are in force on it.", func(e index.Entry) engine.Value {
		return engine.List(e.AppendLabelValues(nil), engine.String)
	})
	arguments := []engine.Declaration{
		engine.Declare("sources: [String!]", "Only from these labelers. An empty list is no filter."),
		engine.Declare("values: [String!]", "Only with these values. An empty list is no filter."),
		activeOnly,
	}
	b.addCommon("externalLabels: [ExternalLabel!]!", "The labels on it, in full.", func(call *engine.Call, e index.Entry) engine.Value {
		return chosenLabels(call.Args, e.Snapshot().Labels(e, takesEnded(call.Args)))
	}, arguments...)
	b.Root("externalLabels: [ExternalLabel!]!", "The labels on some DIDs and AT URIs.", b.labelsOnSubjects,
		append([]engine.Declaration{engine.Declare("subjects: [String!]!", "Up to 1,000 DIDs and AT URIs.")}, arguments...)...)

	b.Builder.Input("ExternalLabelPredicateInput", "Tests one label.",
		engine.Declare("src: "+stringFilter, "The labeler's DID."), engine.Declare("val: "+stringFilter, "What the label says."), activeOnly)
	b.Builder.Input(labelFilter, "Tests a set of labels.",
		engine.Declare("has: ExternalLabelPredicateInput", "Some label is like this."),
		engine.Declare("none: ExternalLabelPredicateInput", "No label is like this."))
}

func takesEnded(args engine.Args) bool { return args.Text("activeOnly") == "false" }

func (b *Builder) labelsOnSubjects(call *engine.Call) engine.Value {
	subjects := call.Args.Texts("subjects")
	if err := atMost(maxValues, len(subjects), "subjects takes at most %d values"); err != nil {
		return engine.Fail(err)
	}
	if !call.Spend(ListCost) {
		return engine.Null
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(subjects)))
	return chosenLabels(call.Args, Snapshot(call).LabelsOn(distinct, takesEnded(call.Args)))
}

// chosenLabels applies sources and values. An empty list is no filter.
func chosenLabels(args engine.Args, labels []record.Label) engine.Value {
	sources, values := args.Texts("sources"), args.Texts("values")
	if err := atMost(maxValues, max(len(sources), len(values)), "sources and values take at most %d values"); err != nil {
		return engine.Fail(err)
	}
	lacks := func(list []string, text string) bool { return len(list) > 0 && !slices.Contains(list, text) }
	chosen := slices.DeleteFunc(labels, func(l record.Label) bool { return lacks(sources, string(l.Src)) || lacks(values, l.Val) })
	return engine.List(chosen, engine.Of[record.Label])
}
