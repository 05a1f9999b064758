package graphql

import (
	"endorsed/internal/base/jsontree"
	"endorsed/internal/index"
)

// A place names a value that only a record's body has. With a body alone, it is all of that.
type place struct {
	body   index.Body
	parent *place // nil at the top
	// It is a property, or else an item of its parent.
	property string
	item     int
}

// A finder looks up each value of a body once, however many places name it,
// since one lookup in a large body reads all of it.
type finder struct {
	values []jsontree.Value // the first is the body
	// numbers says where in values a property is, or where the items of an array begin.
	numbers map[step]int
}

type step struct {
	parent   int
	property string
}

func newFinder() *finder { return &finder{numbers: map[step]int{}} }

func (f *finder) open(body jsontree.Value) {
	f.values = append(f.values[:0], body)
	clear(f.numbers)
}

func (f *finder) json(p *place) string {
	number := f.number(p)
	return f.values[number].Raw
}

func (f *finder) number(p *place) int {
	if p == nil || p.parent == nil && p.property == "" {
		return 0
	}
	next := step{f.number(p.parent), p.property}
	if f.numbers[next] == 0 {
		f.numbers[next] = len(f.values)
		f.take(next)
	}
	return f.numbers[next] + p.item
}

func (f *finder) take(s step) {
	parent := f.values[s.parent]
	if s.property != "" {
		f.values = append(f.values, parent.Get(s.property))
		return
	}
	for _, item := range parent.All {
		f.values = append(f.values, item)
	}
}
