package graphql

import (
	"cmp"
	"errors"
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

// The sizes of a page.
const (
	defaultPage = 20
	maxPage     = 1000
)

// PageSize cuts the size that is asked for to a limit. One that is not positive is the default.
func PageSize(asked, limit int) int { return min(cmp.Or(max(asked, 0), defaultPage), limit) }

func pagingArguments(first string) []engine.Declaration {
	return []engine.Declaration{
		engine.Declare("first: Int = "+first, "The size of the page, which is cut to the server's limit."),
		engine.Declare("after: String", "The cursor that the page follows."),
		engine.Declare("last: Int", "The size of a page from the other end, in place of first."),
		engine.Declare("before: String", "The cursor that the page comes before, in place of after."),
	}
}

// A paging is the part of a list of records that a connection's arguments ask for.
type paging struct {
	order    index.Order
	size     int
	cursor   *index.Cursor
	backward bool
}

func readPaging(call *engine.Call, order index.Order, validURI func(string) bool) (p paging, err error) {
	args := call.Args
	p = paging{order: order, size: PageSize(args.Int("first"), maxPage), backward: args.Has("last") || args.Text("before") != ""}
	cursor := args.Text("after")
	if p.backward {
		if cursor != "" || call.Given("first") {
			return p, errors.New("page with first and after, or with last and before, but not with both")
		}
		p.size, cursor = PageSize(args.Int("last"), maxPage), args.Text("before")
	}
	p.cursor, err = DecodeCursor(cursor, orderTag(order), validURI)
	return p, err
}

func (p paging) answer(call *engine.Call, q index.Query, find func(index.Query) (index.Page, error)) engine.Value {
	page, err := p.find(call, q, find)
	if err != nil {
		return engine.Fail(err)
	}
	return engine.Of(page)
}

// find charges for a list, and finds its page. A backward page is the first of the opposite order.
func (p paging) find(call *engine.Call, q index.Query, find func(index.Query) (index.Page, error)) (*Page[index.Entry], error) {
	if !call.Spend(ListCost) {
		return nil, index.ErrRefused
	}
	q.Order = index.Order{Field: p.order.Field, Ascending: p.order.Ascending != p.backward}
	q.After, q.First = p.cursor, p.size
	found, err := find(q)
	if err != nil {
		return nil, err
	}
	tag := orderTag(p.order)
	page := &Page[index.Entry]{
		Nodes: found.Entries, More: found.More, Resumed: p.cursor != nil, total: found.Total, backward: p.backward,
		Cursor: func(e index.Entry) string { return EncodeCursor(tag, e.Cursor(p.order)) },
	}
	if p.backward {
		slices.Reverse(page.Nodes)
		page.More, page.Resumed = page.Resumed, page.More
	}
	return page, nil
}

// defineRecordConnection defines a connection of records, with their count.
func (b *Builder) defineRecordConnection(name, edgeName, nodeName string) {
	connection := DefineConnection[index.Entry](b.Builder, name, edgeName, nodeName)
	connection.Get("totalCount: Int!", "All that match, whatever the cursor.", func(p *Page[index.Entry]) engine.Value {
		return engine.Int(p.total)
	})
}
