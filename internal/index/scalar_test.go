package index_test

import (
	"fmt"
	"strings"
	"testing"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

func TestIntegersAndBooleansOfAnAddedCollection(t *testing.T) {
	t.Parallel()
	const tree = "com.example.tree"
	lexicon := `{"lexicon":1,"id":"` + tree + `","defs":{"main":{"type":"record","key":"any","record":
		{"type":"object","properties":{"height":{"type":"integer"},"native":{"type":"boolean"}}}}}}`
	dir := testkit.Lexicons(t, lexicon)
	w := NewWorldOf(t, 0, nodetest.CatalogOf(app.Choice{Lexicons: []string{dir}}))
	w.Put(Alder, tree, "a", Object{"height": 10, "native": true})
	w.Put(Alder, tree, "b", Object{"height": 9, "native": false})
	w.Put(Alder, tree, "c", Object{"height": "tall"})
	w.Put(Alder, tree, "d", Object{"height": -1})
	w.Flush()
	for want, c := range map[string]index.Condition{
		"cdba": {},
		"a":    Where("height", index.Greater, "9"),
		"db":   Where("height", index.AtMost, "9"),
		"da":   Where("height", index.In, "-1", "10", "0"),
		"cda":  Where("height", index.NotEqual, "9"),
		"c":    Where("height", index.IsNull, "true"),
		"b":    Where("native", index.Equal, "false"),
		"ba":   Where("native", index.IsNull, "false"),
	} {
		uris := w.List(index.Query{Collections: Only(tree), Where: c, Order: index.Order{Field: "height", Ascending: true}, First: 1})
		Same(t, fmt.Sprint(c), strings.ReplaceAll(strings.Join(uris, ""), URIOf(Alder, tree, ""), ""), want)
	}
}
