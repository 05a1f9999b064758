package index

import (
	"runtime"

	"endorsed/internal/lexicon"
)

// Holds reports whether the record has a top-level property that is no scalar.
func (e Entry) Holds(property string) bool {
	defer runtime.KeepAlive(e.table)
	return e.outline().Get(property).Exists()
}

// Outline returns the outline of such a property.
func (e Entry) Outline(property string) lexicon.Outline {
	outline := e.outline().Get(property)
	outline.Data = e.own(outline.Data)
	return outline
}

// Targets returns the record's links, by their Data in an outline.
func (e Entry) Targets() map[string]string {
	targets := map[string]string{}
	text := &lexicon.Type{Kind: lexicon.String}
	for _, atPath := range e.row().links {
		for target := range atPath.all {
			digest, _ := text.AppendDigest(nil, target)
			targets[string(digest)] = e.own(target)
		}
	}
	return targets
}

func (e Entry) outline() lexicon.Outline {
	return lexicon.Outline{Type: e.table.collection.Schema, Data: e.row().tail()}
}
