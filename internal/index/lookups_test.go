package index_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

// A value of up to 20 bytes is looked up, and a longer one is scanned for.
func TestShortAndLongValuesAreFoundAlike(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 7)
	value := func() string {
		return strings.Repeat("x", Pick(w.World, 0, 18, 19, 20)) + Pick(w.World, "", "k", "K", "é", "É")
	}
	for n := range 100 {
		w.Put(Alder, Project, fmt.Sprint(n), Object{"type": Pick[any](w.World, value(), value(), nil), "title": value()})
	}
	w.Flush()
	for range 150 {
		c := Where(Pick(w.World, "type", "title"), Pick(w.World, index.Equal, index.EqualFold, index.In, index.InFold), value())
		if c.Op == index.In || c.Op == index.InFold {
			c.Values = Some(w.World, 3, value)
		}
		q := index.Query{Collections: Only(Project), Where: c}
		Same(t, fmt.Sprint(c), w.List(q), URIsOf(w.scan(q)))
	}
}

// The index keeps the first seven bytes of a word.
func TestTypeaheadAgreesWithAScanAtEveryLength(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	names := []string{"forest", "forestr", "forestry", "forestries", "forestrz", "forests", "森林保护", "森林保育", "лесничий", "лесник"}
	handles := []string{"forestrybank", "forestrybase", "forestri"}
	wordsOf := map[*Doc][]string{}
	for n, name := range names {
		d, handle := w.Put(simnet.DID(n), Profile, "self", Object{"displayName": name}), handles[n%len(handles)]
		wordsOf[d] = []string{name}
		if n >= 6 {
			w.SetHandle(d.DID, syntax.Handle(fmt.Sprint(n, "-", handle, ".test")))
			wordsOf[d] = append(wordsOf[d], handle)
		}
	}
	w.SetStatus(simnet.DID(9), "deactivated")
	w.Resume()
	for _, word := range slices.Concat(names, handles) {
		for end := range word + "s " {
			prefix := (word + "s")[:end]
			w.Lists(index.Query{Collections: Only(Profile), Search: prefix}, slices.DeleteFunc(w.All(Profile), func(d *Doc) bool {
				return !slices.ContainsFunc(wordsOf[d], func(has string) bool { return strings.HasPrefix(has, prefix) })
			})...)
		}
	}
}
