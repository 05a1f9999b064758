package index_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

func TestIntegersAndBooleansOfAnAddedCollection(t *testing.T) {
	t.Parallel()
	const tree = "com.example.tree"
	dir := t.TempDir()
	lexicon := `{"lexicon":1,"id":"` + tree + `","defs":{"main":{"type":"record","key":"any","record":
		{"type":"object","properties":{"height":{"type":"integer"},"native":{"type":"boolean"}}}}}}`
	if err := os.WriteFile(filepath.Join(dir, "tree.json"), []byte(lexicon), 0o600); err != nil {
		t.Fatal(err)
	}
	catalog, err := record.NewCatalog(dir, record.SemblePrefix)
	if err != nil {
		t.Fatal(err)
	}
	w := newWorldOf(t, 0, catalog)
	w.put(alder, tree, "a", object{"height": 10, "native": true})
	w.put(alder, tree, "b", object{"height": 9, "native": false})
	w.put(alder, tree, "c", object{"height": "tall"})
	w.put(alder, tree, "d", object{"height": -1})
	w.flush()
	for want, c := range map[string]index.Condition{
		"cdba": {},
		"a":    where("height", index.Greater, "9"),
		"db":   where("height", index.AtMost, "9"),
		"da":   where("height", index.In, "-1", "10", "0"),
		"cda":  where("height", index.NotEqual, "9"),
		"c":    where("height", index.IsNull, "true"),
		"b":    where("native", index.Equal, "false"),
		"ba":   where("native", index.IsNull, "false"),
	} {
		uris := w.list(index.Query{Collection: tree, Where: c, Order: index.Order{Field: "height", Ascending: true}, First: 1})
		same(t, fmt.Sprint(c), strings.ReplaceAll(strings.Join(uris, ""), uriOf(alder, tree, ""), ""), want)
	}
}
