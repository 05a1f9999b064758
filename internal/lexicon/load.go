package lexicon

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

//go:embed builtin
var builtin embed.FS

// Load returns the type of every record, sorted by NSID. The built-in documents
// come first, with each NSID in them passed through rename unless that is nil.
// Unless dir is empty, every .json file under it then adds or replaces a document.
func Load(dir string, rename func(nsid string) string) ([]*Type, error) {
	documents, err := readDocuments(builtin)
	if err != nil {
		return nil, fmt.Errorf("built-in lexicons: %w", err)
	}
	sources := map[string]source{}
	for _, doc := range documents {
		src := source{doc, rename}
		sources[src.absolute("#main")] = src
	}
	if dir != "" {
		if documents, err = readDocuments(os.DirFS(dir)); err != nil {
			return nil, fmt.Errorf("lexicons in %s: %w", dir, err)
		}
		for _, doc := range documents {
			keepUnpublished(sources[doc.ID].Defs["main"].Record, doc.Defs["main"].Record)
			sources[doc.ID] = source{document: doc}
		}
	}
	return link(sources), nil
}

// keepUnpublished lets an operator load the published lexicons without losing what clients select.
func keepUnpublished(ours, theirs *schema) {
	if ours == nil || theirs == nil || theirs.Properties == nil {
		return
	}
	for name, property := range ours.Properties {
		if _, defined := theirs.Properties[name]; property.Unpublished && !defined {
			theirs.Properties[name] = property
		}
	}
}

func readDocuments(files fs.FS) ([]document, error) {
	var documents []document
	fileOf := map[string]string{}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		// Hidden entries hold the copies that editors, archivers and volume mounts leave.
		hidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir() || !strings.EqualFold(path.Ext(name), ".json"):
			return nil
		}
		text, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		doc, err := parseDocument(text)
		switch {
		case errors.Is(err, errNotLexicon):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case fileOf[doc.ID] != "":
			return fmt.Errorf("%s and %s both define %s", fileOf[doc.ID], name, doc.ID)
		}
		fileOf[doc.ID] = name
		documents = append(documents, doc)
		return nil
	})
	if err == nil && len(documents) == 0 {
		err = errors.New("no .json file is a lexicon document")
	}
	return documents, err
}
