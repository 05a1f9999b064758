// Package style holds the rules of the code that the linter cannot express.
package style

import (
	"go/ast"
	"go/parser"
	"go/token"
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

func TestTheHeaderOfAnIfOrASwitchOnlyDeclares(t *testing.T) {
	eachFile(t, ".", func(path string) {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			var header ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				header = statement.Init
			case *ast.SwitchStmt:
				header = statement.Init
			}
			assignment, assigns := header.(*ast.AssignStmt)
			if header != nil && (!assigns || assignment.Tok != token.DEFINE) {
				t.Errorf("%s: give this step a line of its own", files.Position(header.Pos()))
			}
		}
	})
}

func TestTheEngineNamesNoApp(t *testing.T) {
	// In imports, "endorsed" is this module and "bluesky-social" the home of indigo.
	names := regexp.MustCompile(`(?i)at\.?fund|fund\.at|endorse[^d]|semble|cosmik|certified|hypercert|hyperboard|bluesky[^-]|bsky|badge|award|receipt|\bcards?\b`)
	for _, folder := range []string{"index", "ingest", "graphql", "lexicon", "record", "view", "node"} {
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
