package graphql

import "endorsed/internal/graphql/engine"

// A page is the parent of a connection's fields.
type page[T any] struct {
	nodes         []T
	cursor        func(T) string
	more, resumed bool
	total         int
}

type edge[T any] struct {
	page *page[T]
	node T
}

type pageInfo struct {
	more, resumed bool
	start, end    string
}

func definePageInfo(b *engine.Builder) {
	info := engine.Define[pageInfo](b, "PageInfo", "")
	info.Get("hasNextPage: Boolean!", "", func(p pageInfo) engine.Value { return engine.Bool(p.more) })
	info.Get("hasPreviousPage: Boolean!", "Whether a cursor was given.", func(p pageInfo) engine.Value { return engine.Bool(p.resumed) })
	info.Get("startCursor: String", "", func(p pageInfo) engine.Value { return engine.Optional(p.start) })
	info.Get("endCursor: String", "", func(p pageInfo) engine.Value { return engine.Optional(p.end) })
}

func defineConnection[T any](b *engine.Builder, name, edgeName, nodeName string) engine.Object[*page[T]] {
	connection := engine.Define[*page[T]](b, name, "")
	connection.Get("edges: ["+edgeName+"!]!", "", func(p *page[T]) engine.Value {
		return engine.List(p.nodes, func(node T) engine.Value { return engine.Of(edge[T]{p, node}) })
	})
	connection.Get("pageInfo: PageInfo!", "", func(p *page[T]) engine.Value {
		info := pageInfo{more: p.more, resumed: p.resumed}
		if len(p.nodes) > 0 {
			info.start, info.end = p.cursor(p.nodes[0]), p.cursor(p.nodes[len(p.nodes)-1])
		}
		return engine.Of(info)
	})
	edges := engine.Define[edge[T]](b, edgeName, "")
	edges.Get("cursor: String!", "", func(e edge[T]) engine.Value { return engine.String(e.page.cursor(e.node)) })
	edges.Get("node: "+nodeName+"!", "", func(e edge[T]) engine.Value { return engine.Of(e.node) })
	return connection
}
