package index_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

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

func TestAnIllTypedValueIsToldItsTypeAndForm(t *testing.T) {
	t.Parallel()
	const tree = "com.example.tree"
	const properties = `"height":{"type":"integer"},"createdAt":{"type":"string","format":"datetime"},"felled":{"type":"string","format":"datetime"}`
	lexicon := `{"lexicon":1,"id":"` + tree + `","defs":{"main":{"type":"record","key":"any","record":{"type":"object","properties":{` + properties +
		`,"graft":{"type":"ref","ref":"#graft"}}}},"graft":{"type":"object","properties":{` + properties + `}}}}`
	catalog := nodetest.CatalogOf(app.Choice{Lexicons: []string{testkit.Lexicons(t, lexicon)}})
	s := nodetest.Hold(t, nodetest.NewIndex(t, catalog, nil, time.Now))
	const (
		integer  = `an integer, which is a whole number of at most 64 bits, such as 42`
		datetime = `a datetime, which is a date, a time and a zone as in RFC 3339, such as "2026-12-01T00:00:00Z"`
	)
	for path, form := range map[string]string{"height": integer, "createdAt": datetime, "felled": datetime, "graft.height": integer, "graft.felled": datetime} {
		for _, op := range []index.Op{index.AtLeast, index.Equal, index.NotEqual, index.In} {
			ask := func(value string) error {
				_, err := s.Select(t.Context(), index.Query{Collections: Only(tree), Where: Where("."+path, op, value)})
				return err
			}
			testkit.Equal(t, string(op), fmt.Sprint(ask("2026-12-01")), path+`: "2026-12-01" is not `+form)
			_, example, _ := strings.Cut(form, "such as ")
			testkit.Must(t, ask(strings.Trim(example, `"`)))
		}
	}
}
