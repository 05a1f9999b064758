// Package style holds the rules of the code that the linter cannot express.
package style

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

// eachFile visits the Go files below a folder of the checkout.
func eachFile(t *testing.T, folder string, visit func(path string)) {
	t.Helper()
	root := filepath.Join(testkit.Root(), folder)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go"):
			visit(path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheEngineNamesNoApp(t *testing.T) {
	// In imports, "endorsed" is this module and "bluesky-social" the home of indigo.
	names := regexp.MustCompile(`(?i)at\.?fund|fund\.at|endorse[^d]|semble|cosmik|certified|hypercert|hyperboard|bluesky[^-]|bsky|badge|award|receipt|\bcards?\b`)
	for _, folder := range []string{"index", "ingest", "graphql", "lexicon", "record", "node"} {
		eachFile(t, filepath.Join("internal", folder), func(path string) {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if name := names.Find(source); name != nil && !strings.HasSuffix(path, "_test.go") {
				t.Errorf("%s says %q, which belongs in a folder of internal/apps", path, name)
			}
		})
	}
}
