package graphql

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

const (
	strongRef = "com.atproto.repo.strongRef"
	joinField = "record"
	// joinedRecord is the union of every collection's type.
	joinedRecord = "IndexedRecord"
	// joinRows is what following a strongRef or counting backlinks costs at the least, in rows visited.
	joinRows = 100
)

// addJoin gives a strongRef the record that it names.
func (b *Builder) addJoin(ref engine.Object[part]) {
	const description = "The record at its URI as that is now, whatever its CID. Null if none is served."
	ref.Field(joinField+": "+joinedRecord, description, func(call *engine.Call, p part) engine.Value {
		if e := Snapshot(call).Served(p.get("uri").Str); call.Visit(joinRows) && e.Exists() {
			return b.typed(e)
		}
		return engine.Null
	})
}

// backlinks is the parent of a connection that finds only what is selected, since most are asked for a count.
type backlinks struct {
	index.Backlinks
	paging paging
	page   *Page[index.Entry]
}

// Shrink implements engine.Page.
func (b *backlinks) Shrink() bool { return b.page != nil && b.page.Shrink() }

// fromPage resolves a field that needs the records themselves.
func fromPage(get func(*Page[index.Entry]) engine.Value) func(*engine.Call, *backlinks) engine.Value {
	return func(call *engine.Call, links *backlinks) engine.Value {
		var err error
		if links.page == nil {
			links.page, err = links.paging.find(call, index.Query{}, func(q index.Query) (index.Page, error) { return links.Page(call.Context, q) })
		}
		if err != nil {
			return engine.Fail(err)
		}
		return get(links.page)
	}
}

func (b *Builder) defineBacklinks() {
	defineEdge(b.Builder, "BacklinkEdge", anyRecord, b.typed)
	connection := engine.Define[*backlinks](b.Builder, "BacklinkConnection", "The records that point at something, newest first.")
	connection.Field("edges: [BacklinkEdge!]!", "The page's items, in order.", fromPage((*Page[index.Entry]).edges))
	connection.Field("pageInfo: PageInfo!", pageInfoDescription, fromPage((*Page[index.Entry]).info))
	connection.Get("totalCount: Int!", "All that match, whatever the cursor.", func(links *backlinks) engine.Value {
		return engine.Int(links.Count())
	})
	connection.Get("authorCount: Int!", "How many accounts wrote those.", func(links *backlinks) engine.Value {
		return engine.Int(links.CountAuthors())
	})

	arguments := append([]engine.Declaration{
		engine.Declare("collection: String", "The NSID of the records that point. Without it, any."),
		engine.Declare("path: String", "Where they point, such as subject or reply.parent. Without it, anywhere."),
		byAuthors,
	}, pagingArguments("20")...)
	b.addCommon("_backlinks: BacklinkConnection!", "The records that point at it.", func(call *engine.Call, e index.Entry) engine.Value {
		return b.backlinks(call, e.URI())
	}, arguments...)
	b.Root("_backlinks: BacklinkConnection", "The records that point at a URI or a DID, indexed or not.", func(call *engine.Call) engine.Value {
		target := call.Args.Text("target")
		if !lexicon.IsURI(target) {
			return engine.Fail(errors.New("target must be a URI or a DID"))
		}
		return b.backlinks(call, target)
	}, append([]engine.Declaration{engine.Declare("target: String!", "The URI or DID, spelled as the records spell it.")}, arguments...)...)
}

func (b *Builder) backlinks(call *engine.Call, target string) engine.Value {
	links := &backlinks{Backlinks: index.Backlinks{Snapshot: Snapshot(call), Target: target, Path: call.Args.Text("path")}}
	var errCollection, errAuthors, errPaging error
	links.Collections, errCollection = b.oneOrAll(call.Args)
	links.Authors, errAuthors = readAuthors(call.Args)
	links.paging, errPaging = readPaging(call, index.Order{}, IsRecordURI)
	if err := cmp.Or(errCollection, errAuthors, errPaging, links.Check()); err != nil {
		return engine.Fail(err)
	}
	if !call.Visit(joinRows) {
		return engine.Null
	}
	return engine.Of(links)
}

// oneOrAll reads an optional argument "collection".
func (b *Builder) oneOrAll(args engine.Args) ([]*record.Collection, error) {
	if !args.Has("collection") {
		return b.Catalog.All, nil
	}
	nsid := args.Text("collection")
	if c := b.Catalog.Get(syntax.NSID(nsid)); c != nil {
		return []*record.Collection{c}, nil
	}
	return nil, fmt.Errorf("collection %.100q is not indexed", nsid)
}
