package graphql

import (
	"errors"
	"slices"
	"strings"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// defineGenericRoots defines the lists that give any collection's records as JSON. Their names are hyperindex's.
func (b *Builder) defineGenericRoots() {
	b.defineGeneric("GenericRecord", "GenericRecord")
	b.Root("records: GenericRecordConnection", "The records of one collection.", func(call *engine.Call) engine.Value {
		collections, err := b.oneOrAll(call.Args)
		if err != nil {
			return engine.Fail(err)
		}
		return b.listAll(call, collections, index.Query{})
	}, append([]engine.Declaration{engine.Declare("collection: String!", "The collection's NSID.")}, pagingArguments("20")...)...)

	b.Root("search: GenericRecordConnection", "The records that have every word of a query, or that point at a URI or a DID.", b.search,
		append([]engine.Declaration{
			engine.Declare("query: String!", "Some words, a URI or a DID."),
			engine.Declare("collection: String", "The NSID of the collection to search. Without it, all."),
		}, pagingArguments("20")...)...)

	node := b.defineGeneric("RecordTimeline", "RecordTimelineNode")
	node.Get("createdAt: DateTime!", "When it was made, by its author's clock, in UTC.", func(e index.Entry) engine.Value {
		return engine.String(Timestamp(e.Cursor(byOwnTime).Number))
	})
	b.Input("RecordTimelineCollectionFilterInput", "Chooses collections.", engine.Declare("in: [String!]!", "Their NSIDs. At least one must be indexed."))
	b.Input("RecordTimelineWhereInput", "Chooses the records of a timeline.",
		engine.Declare("collection: RecordTimelineCollectionFilterInput!", "The collections to merge."),
		engine.Declare("did: "+didFilter, "Their author's DID."))
	b.Root("recordTimeline: RecordTimelineConnection!", "The records of some collections that have a createdAt, newest first.", b.timeline,
		append([]engine.Declaration{engine.Declare("where: RecordTimelineWhereInput!", "Which records to list.")}, pagingArguments("50")...)...)
}

func (b *Builder) defineGeneric(list, name string) engine.Object[index.Entry] {
	b.defineRecordConnection(list+"Connection", list+"Edge", name)
	node := engine.Define[index.Entry](b.Builder, name, "A record of any collection.")
	b.addCommonFields(node)
	node.Get("collection: String!", "The NSID of its collection.", func(e index.Entry) engine.Value {
		return engine.String(string(e.Collection().NSID))
	})
	node.Get("indexedAt: DateTime!", "When this version was first stored.", func(e index.Entry) engine.Value {
		return engine.String(Timestamp(e.IndexedAt()))
	})
	node.Get("value: JSON!", "The record as it was written.", asWritten)
	return node
}

func (b *Builder) search(call *engine.Call) engine.Value {
	collections, err := b.oneOrAll(call.Args)
	query := call.Args.Text("query")
	if strings.TrimSpace(query) == "" {
		err = errors.New("query is blank")
	}
	if err != nil {
		return engine.Fail(err)
	}
	return b.listAll(call, collections, index.Query{Search: query, SearchLinks: true})
}

var byOwnTime = index.Order{Field: index.OwnTime}

func (b *Builder) timeline(call *engine.Call) engine.Value {
	where := call.Args.Object("where")
	nsids := where.Object("collection").Texts("in")
	var collections []*record.Collection
	for _, c := range b.Catalog.All {
		if slices.Contains(nsids, string(c.NSID)) {
			collections = append(collections, c)
		}
	}
	if collections == nil {
		return engine.Fail(errors.New("where.collection.in names no collection that is indexed"))
	}
	ofAuthors, err := new(whereReader).tests("did", input{}, where.Object("did"))
	if err != nil {
		return engine.Fail(err)
	}
	return b.listAll(call, collections, index.Query{Order: byOwnTime, Where: index.Condition{All: ofAuthors}})
}

// listAll answers a connection over some collections, each of which costs as a list.
func (b *Builder) listAll(call *engine.Call, collections []*record.Collection, q index.Query) engine.Value {
	listed := func(uri string) bool {
		return IsRecordURI(uri) && slices.Contains(collections, b.Catalog.Get(record.Ref{URI: uri}.Collection()))
	}
	paging, err := readPaging(call, q.Order, listed)
	if err != nil {
		return engine.Fail(err)
	}
	if !call.Spend(ListCost * (len(collections) - 1)) {
		return engine.Null
	}
	return paging.answer(call, q, func(q index.Query) (index.Page, error) { return Snapshot(call).QueryAll(call.Context, collections, q) })
}
