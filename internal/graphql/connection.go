package graphql

import "endorsed/internal/graphql/engine"

// A Page is the parent of a connection's fields.
type Page[T any] struct {
	Nodes  []T
	Cursor func(T) string
	// More says that others follow, and Resumed that others may come before.
	More, Resumed bool
	backward      bool // it is read from its end
	written       int  // of its edges
}

// Shrink implements engine.Page. It keeps the nodes next to the cursor that the page was asked from.
func (p *Page[T]) Shrink() bool {
	keep := max(1, min(len(p.Nodes)/2, p.written))
	switch {
	case len(p.Nodes) <= 1:
		return false
	case p.backward:
		p.Nodes, p.Resumed = p.Nodes[len(p.Nodes)-keep:], true
	default:
		p.Nodes, p.More = p.Nodes[:keep], true
	}
	return true
}

type edge[T any] struct {
	page *Page[T]
	node T
}

type pageInfo struct {
	more, resumed bool
	start, end    string
}

const (
	edgesDescription    = "The page's items, in order."
	pageInfoDescription = "Whether the list goes on, and the cursors to continue from."
)

func describeConnection(nodeName string) string { return "A page of a list of " + nodeName + "." }

// DefinePageInfo defines the type that every connection of a schema shares.
func DefinePageInfo(b *engine.Builder) {
	info := engine.Define[pageInfo](b, "PageInfo", "Where a page is in its list.")
	info.Get("hasNextPage: Boolean!", "Whether more follow. With last, whether a cursor was given.", func(p pageInfo) engine.Value {
		return engine.Bool(p.more)
	})
	info.Get("hasPreviousPage: Boolean!", "Whether others come before. With first, whether a cursor was given.", func(p pageInfo) engine.Value {
		return engine.Bool(p.resumed)
	})
	info.Get("startCursor: String", "The first edge's cursor. Null if the page is empty.", func(p pageInfo) engine.Value {
		return engine.Optional(p.start)
	})
	info.Get("endCursor: String", "The last edge's cursor: give it as after for the next page.", func(p pageInfo) engine.Value {
		return engine.Optional(p.end)
	})
}

// DefineConnection defines a connection and its edge, whose parent is a *Page[T].
func DefineConnection[T any](b *engine.Builder, name, edgeName, nodeName string) {
	connection := engine.Define[*Page[T]](b, name, describeConnection(nodeName))
	connection.Get("edges: ["+edgeName+"!]!", edgesDescription, (*Page[T]).edges)
	connection.Get("pageInfo: PageInfo!", pageInfoDescription, (*Page[T]).info)
	defineEdge(b, edgeName, nodeName, engine.Of[T])
}

func defineEdge[T any](b *engine.Builder, name, nodeName string, node func(T) engine.Value) {
	edges := engine.Define[edge[T]](b, name, "One "+nodeName+" in a list.")
	edges.Get("cursor: String!", "Its place in the list, from which another page can start.", func(e edge[T]) engine.Value {
		return engine.String(e.page.Cursor(e.node))
	})
	edges.Get("node: "+nodeName+"!", "The item itself.", func(e edge[T]) engine.Value { return node(e.node) })
}

func (p *Page[T]) edges() engine.Value {
	p.written = 0
	return engine.List(p.Nodes, func(node T) engine.Value {
		p.written++
		return engine.Of(edge[T]{p, node})
	})
}

func (p *Page[T]) info() engine.Value {
	info := pageInfo{more: p.More, resumed: p.Resumed}
	if len(p.Nodes) > 0 {
		info.start, info.end = p.Cursor(p.Nodes[0]), p.Cursor(p.Nodes[len(p.Nodes)-1])
	}
	return engine.Of(info)
}
