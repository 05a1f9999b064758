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
	b.Root("records: GenericRecordConnection", "The records of one collection.", func(call *engine.Call) engine.Value {
		return listAll(call, index.Query{Collections: b.oneOrAll(call.Args)})
	}, append([]engine.Declaration{engine.Declare("collection: String!", "The collection's NSID.")}, listArguments("20")...)...)

	b.Root("search: GenericRecordConnection", "The records that have every word of a query, or that point at a URI or a DID.", b.search,
		append([]engine.Declaration{
			engine.Declare("query: String!", "Some words, a URI or a DID."),
			engine.Declare("collection: String", "The NSID of the collection to search. Without it, all."),
		}, listArguments("20")...)...)

	node := b.defineGeneric("RecordTimeline", "RecordTimelineNode")
	node.Get("createdAt: DateTime!", "When it was made, by its author's clock, in UTC.", func(e index.Entry) engine.Value {
		return engine.String(normalize.Timestamp(e.Cursor(byOwnTime).Number))
	})
	b.Input("RecordTimelineCollectionFilterInput", "Chooses collections.", engine.Declare("in: [String!]!", "Their NSIDs. At least one must be indexed."))
	b.Input("RecordTimelineWhereInput", "Chooses the records of a timeline.",
		engine.Declare("collection: RecordTimelineCollectionFilterInput!", "The collections to merge."),
		engine.Declare("did: "+didFilter, "Their author's DID."))
	b.Root("recordTimeline: RecordTimelineConnection!", "The records of some collections that have a createdAt, newest first.", b.timeline,
		append([]engine.Declaration{engine.Declare("where: RecordTimelineWhereInput!", "Which records to list.")}, listArguments("50")...)...)
}

func (b *Builder) defineGeneric(prefix, name string) engine.Object[index.Entry] {
	b.defineRecordConnection(prefix+"Connection", prefix+"Edge", name, engine.Of[index.Entry])
	node := engine.Define[index.Entry](b.Builder, name, "A record of any collection.")
	b.addCommonFields(node)
	node.Get("collection: String!", "The NSID of its collection.", func(e index.Entry) engine.Value {
		return engine.String(string(e.Collection().NSID))
	})
	node.Get("indexedAt: DateTime!", "When this version was first stored.", func(e index.Entry) engine.Value {
		return engine.String(normalize.Timestamp(e.IndexedAt()))
	})
	node.Get("value: JSON!", "The record as it was written.", asWritten)
	return node
}

func (b *Builder) search(call *engine.Call) engine.Value {
	query := call.Args.Text("query")
	if strings.TrimSpace(query) == "" {
		return engine.Fail(errors.New("query is blank"))
	}
	return listAll(call, index.Query{Collections: b.oneOrAll(call.Args), Search: query, SearchLinks: true})
}

var byOwnTime = index.Order{Field: index.OwnTime}

func (b *Builder) timeline(call *engine.Call) engine.Value {
	where := call.Args.Object("where")
	nsids := where.Object("collection").Texts("in")
	collections := slices.DeleteFunc(b.Catalog.Streamed(), func(nsid syntax.NSID) bool { return !slices.Contains(nsids, string(nsid)) })
	if len(collections) == 0 {
		return engine.Fail(errors.New("where.collection.in names no collection that is indexed"))
	}
	ofAuthors, err := new(whereReader).tests("did", input{}, where.Object("did"))
	if err != nil {
		return engine.Fail(err)
	}
	return listAll(call, index.Query{Collections: collections, Order: byOwnTime, Where: index.Condition{All: ofAuthors}})
}

// listAll answers a connection over some collections, each of which costs as a list.
func listAll(call *engine.Call, q index.Query) engine.Value {
	if !call.Spend(ListCost * len(q.Collections)) {
		return engine.Null
	}
	return answer(compileList(call, q, func(uri string) bool {
		return IsRecordURI(uri) && slices.Contains(q.Collections, record.Ref{URI: uri}.Collection())
	}))
}

// oneOrAll reads an optional argument "collection".
func (b *Builder) oneOrAll(args engine.Args) []syntax.NSID {
	if args.Has("collection") {
		return []syntax.NSID{syntax.NSID(args.Text("collection"))}
	}
	return b.Catalog.Streamed()
}
