package lexicon

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
)

// protocol has the documents that any lexicon may refer to.
//
//go:embed builtin
var protocol embed.FS

// A Folder is the documents of one app or directory.
type Folder struct{ sources []source }

// Read parses every .json file among files. Each NSID in them is passed through
// rename, unless that is nil or the files define both the old name and the new.
func Read(files fs.FS, rename func(nsid string) string) (Folder, error) {
	documents, err := readDocuments(files)
	if err != nil {
		return Folder{}, err
	}
	if rename != nil {
		rename = sparingTwins(documents, rename)
	}
	var folder Folder
	for _, doc := range documents {
		if len(doc.Defs) > 0 { // a placeholder replaces nothing
			folder.sources = append(folder.sources, source{doc, rename, doc.ID})
		}
	}
	return folder, nil
}

// sparingTwins keeps a renamed document from taking the place of another beside it.
func sparingTwins(documents []document, rename func(string) string) func(string) string {
	defined := map[string]bool{}
	for _, doc := range documents {
		defined[doc.ID] = true
	}
	return func(nsid string) string {
		renamed := rename(nsid)
		if defined[nsid] && defined[renamed] {
			return nsid
		}
		return renamed
	}
}

// Records lists the NSIDs of the folder's record types.
func (f Folder) Records() []syntax.NSID {
	var nsids []syntax.NSID
	for _, src := range f.sources {
		if src.isRecord() {
			nsids = append(nsids, syntax.NSID(src.nsid()))
		}
	}
	return nsids
}

// Print writes all that was read from the documents, the same way each time.
func (f Folder) Print(w io.Writer) error {
	documents := make([]document, len(f.sources))
	for i, src := range f.sources {
		documents[i] = src.document
	}
	return json.MarshalWrite(w, documents, json.Deterministic(true))
}

// Differing lists the NSIDs of which another folder has another document.
func (f Folder) Differing(other Folder) []string {
	var nsids []string
	for _, ours := range f.sources {
		nsid := ours.nsid()
		differs := func(theirs source) bool { return theirs.nsid() == nsid && !reflect.DeepEqual(theirs.Defs, ours.Defs) }
		if slices.ContainsFunc(other.sources, differs) {
			nsids = append(nsids, nsid)
		}
	}
	return nsids
}

// Resolve returns the type of every record, sorted by NSID. A document replaces
// one of the same NSID in an earlier folder.
func Resolve(folders ...Folder) ([]*Type, error) {
	common, err := Read(protocol, nil)
	if err != nil {
		return nil, err
	}
	sources := map[string]source{}
	for _, folder := range slices.Concat([]Folder{common}, folders) {
		for _, src := range folder.sources {
			earlier := sources[src.nsid()]
			for name, def := range earlier.Defs {
				keepMarked(def.properties(), src.Defs[name].properties())
			}
			src.unrenamed = cmp.Or(earlier.unrenamed, src.unrenamed)
			sources[src.nsid()] = src
		}
	}
	return link(sources), nil
}

// keepMarked lets an operator load the published lexicons without losing what clients
// select or what the app takes, or opening an allowlist.
func keepMarked(ours, theirs map[string]schema) {
	if theirs == nil {
		return
	}
	for name, property := range ours {
		switch other, defined := theirs[name]; {
		case property.Allowlist && other.Type == "array":
			other.Allowlist = true
			theirs[name] = other
		case property.Allowlist, property.Unpublished && !defined:
			theirs[name] = property
		case other.Type == property.Type && other.Format == property.Format:
			other.Lenient = cmp.Or(other.Lenient, property.Lenient)
			other.Fallback = cmp.Or(other.Fallback, property.Fallback)
			theirs[name] = other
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
