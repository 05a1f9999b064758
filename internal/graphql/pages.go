package graphql

import (
	"encoding/base64"
	"strconv"
	"strings"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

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

// DefinePageInfo defines the type that every connection of a schema shares.
func DefinePageInfo(b *engine.Builder) {
	info := engine.Define[pageInfo](b, "PageInfo", "Where a page is in its list.")
	info.Get("hasNextPage: Boolean!", "Whether more follow. With last, whether a cursor was given.", func(p pageInfo) engine.Value {
		return engine.Bool(p.more)
	})
	info.Get("hasPreviousPage: Boolean!", "Whether others come before. With first, whether a cursor was given.", func(p pageInfo) engine.Value {
		return engine.Bool(p.resumed)
	})
	info.Text("startCursor: String", "The first edge's cursor. Null if the page is empty.", func(p pageInfo) string { return p.start })
	info.Text("endCursor: String", "The last edge's cursor: give it as after for the next page.", func(p pageInfo) string { return p.end })
}

// DefineConnection defines a connection and its edge, whose parent is a *Page[T].
func DefineConnection[T any](b *engine.Builder, name, edgeName, nodeName string) {
	defineConnection(b, name, edgeName, nodeName, (*Page[T]).edges, (*Page[T]).info, engine.Of[T])
}

func defineConnection[P, T any](b *engine.Builder, name, edgeName, nodeName string, edges, info func(P) engine.Value, node func(T) engine.Value) engine.Object[P] {
	connection := engine.Define[P](b, name, "A page of a list of "+nodeName+".")
	connection.Get("edges: ["+edgeName+"!]!", "The page's items, in order.", edges)
	connection.Get("pageInfo: PageInfo!", "Whether the list goes on, and the cursors to continue from.", info)
	item := engine.Define[edge[T]](b, edgeName, "One "+nodeName+" in a list.")
	item.Text("cursor: String!", "Its position in the list, from which another page can start.", func(e edge[T]) string { return e.page.Cursor(e.node) })
	item.Get("node: "+nodeName+"!", "The item itself.", func(e edge[T]) engine.Value { return node(e.node) })
	return connection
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

const (
	maxCursor    = 8192
	maxCursorURI = 4096
)

// ErrCursor refuses a cursor.
var ErrCursor = engine.Errorf(invalidCursor, "the cursor is malformed, or belongs to another list or order")

// EncodeCursor writes a position in the order that tag names. A cursor has the record's sort key and URI
// and nothing of the index, so it stays valid across writes, restarts and replicas. The text goes last,
// as only it may have a line break.
func EncodeCursor(tag string, position index.Cursor) string {
	plain := append(make([]byte, 0, 256), tag...)
	plain = strconv.AppendInt(append(plain, '\n'), position.Number, 36)
	plain = append(append(plain, '\n'), position.URI...)
	plain = append(append(plain, '\n'), position.Text...)
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, 384), plain))
}

// DecodeCursor takes only what EncodeCursor writes with the same tag. No cursor is nil.
func DecodeCursor(cursor, tag string, validURI func(string) bool) (*index.Cursor, error) {
	if cursor == "" {
		return nil, nil
	}
	if len(cursor) > maxCursor {
		return nil, ErrCursor
	}
	// Whatever fails to parse will also fail to encode the same.
	plain, _ := base64.RawURLEncoding.DecodeString(cursor)
	parts := strings.SplitN(string(plain), "\n", 4)
	if len(parts) < 4 {
		return nil, ErrCursor
	}
	position := index.Cursor{URI: parts[2], Text: parts[3]}
	position.Number, _ = strconv.ParseInt(parts[1], 36, 64)
	if EncodeCursor(tag, position) != cursor || len(position.URI) > maxCursorURI || !validURI(position.URI) {
		return nil, ErrCursor
	}
	return &position, nil
}

// IsRecordURI is the check of a cursor that may name any record.
func IsRecordURI(uri string) bool {
	_, err := record.ParseRef(uri)
	return err == nil
}
