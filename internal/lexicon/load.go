package lexicon

import (
	"cmp"
	"embed"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
)

// protocol has the documents that any lexicon may refer to.
//
//go:embed builtin
var protocol embed.FS

// A Folder is the documents of one app, directory or file.
type Folder struct {
	sources []source
	// Warnings tell of what was passed over, and may have held lexicons.
	Warnings []string
}

// Read parses every .json file among files. Each NSID in them is passed through
// rename, unless that is nil or the files define both the old name and the new.
func Read(files fs.FS, rename func(nsid string) string) (Folder, error) {
	return read(files, ".", rename)
}

// Open is Read for a directory or a single file.
func Open(path string, rename func(nsid string) string) (Folder, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return Folder{}, errors.Unwrap(err) // the caller names the path
	case info.IsDir():
		return Read(os.DirFS(path), rename)
	}
	return read(os.DirFS(filepath.Dir(path)), filepath.Base(path), rename)
}

func read(files fs.FS, root string, rename func(nsid string) string) (Folder, error) {
	found, err := walkFrom(files, root)
	if err != nil {
		return Folder{}, err
	}
	if rename != nil {
		rename = sparingTwins(found.documents, rename)
	}
	folder := Folder{Warnings: found.warnings}
	for _, doc := range found.documents {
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

// Resolve returns the type of every record, sorted by NSID. A document in one of the operator's
// folders replaces one in an earlier folder, and a built-in one if replaces says so of its NSID.
func Resolve(builtIn, folders []Folder, replaces func(syntax.NSID) bool) ([]*Type, error) {
	common, err := Read(protocol, nil)
	if err != nil {
		return nil, err
	}
	ours := map[string]source{}
	for _, folder := range slices.Concat([]Folder{common}, builtIn) {
		for _, src := range folder.sources {
			ours[src.nsid()] = src
		}
	}
	sources := maps.Clone(ours)
	for _, folder := range folders {
		for _, src := range folder.sources {
			original, isOurs := ours[src.nsid()]
			if isOurs && !replaces(syntax.NSID(src.nsid())) {
				continue
			}
			keepLoose(original.Defs, src.Defs)
			src.unrenamed = cmp.Or(sources[src.nsid()].unrenamed, src.unrenamed)
			sources[src.nsid()] = src
		}
	}
	return link(sources), nil
}

// keepLoose lets an operator load the published lexicons without losing what clients select or
// what the app takes, or opening an allowlist. It carries over the marks of our definitions
// or properties, and their lack of limits, since the apps' own records go past the published ones.
func keepLoose(ours, theirs map[string]*schema) {
	for name, own := range ours {
		switch other := theirs[name]; {
		case own.Allowlist && (other == nil || other.Type != "array"), own.Unpublished && other == nil:
			theirs[name] = own
		default:
			own.loosen(other)
		}
	}
}

func (s *schema) loosen(other *schema) {
	if s == nil || other == nil || other.Type != s.Type {
		return
	}
	other.limits, other.Allowlist = s.limits, other.Allowlist || s.Allowlist
	if other.Format == s.Format {
		other.Lenient, other.Fallback = cmp.Or(other.Lenient, s.Lenient), cmp.Or(other.Fallback, s.Fallback)
	}
	s.Record.loosen(other.Record)
	s.Items.loosen(other.Items)
	keepLoose(s.Properties, other.Properties)
}
