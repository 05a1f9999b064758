package graphql

import "endorsed/internal/graphql/engine"

// A Page is the parent of a connection's fields.
type Page[T any] struct {
	Nodes  []T
	Cursor func(T) string
	// More says that others follow, and Resumed that others may come before.
	More, Resumed bool
	total         int
}

type edge[T any] struct {
	page *Page[T]
	node T
}

type pageInfo struct {
	more, resumed bool
	start, end    string
}

// DefinePageInfo defines the type that every connection of a schema shares.
func DefinePageInfo(b *engine.Builder) {
	info := engine.Define[pageInfo](b, "PageInfo", "")
	info.Get("hasNextPage: Boolean!", "With last, whether a cursor was given.", func(p pageInfo) engine.Value { return engine.Bool(p.more) })
	info.Get("hasPreviousPage: Boolean!", "With first, whether a cursor was given.", func(p pageInfo) engine.Value { return engine.Bool(p.resumed) })
	info.Get("startCursor: String", "", func(p pageInfo) engine.Value { return engine.Optional(p.start) })
	info.Get("endCursor: String", "", func(p pageInfo) engine.Value { return engine.Optional(p.end) })
}

// DefineConnection defines a connection and its edge, whose parent is a *Page[T].
func DefineConnection[T any](b *engine.Builder, name, edgeName, nodeName string) engine.Object[*Page[T]] {
	connection := engine.Define[*Page[T]](b, name, "")
	connection.Get("edges: ["+edgeName+"!]!", "", (*Page[T]).edges)
	connection.Get("pageInfo: PageInfo!", "", (*Page[T]).info)
	defineEdge(b, edgeName, nodeName, engine.Of[T])
	return connection
}

func defineEdge[T any](b *engine.Builder, name, nodeName string, node func(T) engine.Value) {
	edges := engine.Define[edge[T]](b, name, "")
	edges.Get("cursor: String!", "", func(e edge[T]) engine.Value { return engine.String(e.page.Cursor(e.node)) })
	edges.Get("node: "+nodeName+"!", "", func(e edge[T]) engine.Value { return node(e.node) })
}

func (p *Page[T]) edges() engine.Value {
	return engine.List(p.Nodes, func(node T) engine.Value { return engine.Of(edge[T]{p, node}) })
}

func (p *Page[T]) info() engine.Value {
	info := pageInfo{more: p.More, resumed: p.Resumed}
	if len(p.Nodes) > 0 {
		info.start, info.end = p.Cursor(p.Nodes[0]), p.Cursor(p.Nodes[len(p.Nodes)-1])
	}
	return engine.Of(info)
}
