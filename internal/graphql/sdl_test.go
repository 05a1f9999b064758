package graphql_test

import (
	"flag"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"endorsed/internal/testing/nodetest"
)

var update = flag.Bool("update", false, "rewrite the golden schema")

func TestSDLIsGolden(t *testing.T) {
	const golden = "testdata/schema.graphql"
	sdl, err := printSchema(nodetest.Catalog())
	if err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(golden, []byte(sdl), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), sdl); diff != "" {
		t.Errorf("the schema changed; run this test with -update if that is meant:\n%s", diff)
	}
}
