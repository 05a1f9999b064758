package lexicon

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"endorsed/internal/base/bom"
)

// A Folder is the documents of one app, directory or file.
type Folder struct {
	sources []source
	// Warnings tell of what was passed over, and may have had lexicons.
	Warnings []string
}

// Read parses every .json file among files. Each NSID in them is passed through
// rename, unless that is nil or the files define both the old name and the new.
// An error names the file within the folder, and leaves it to the caller to name the folder.
func Read(files fs.FS, rename func(nsid string) string) (Folder, error) {
	w := walk{files: files, fileOf: map[string]string{}}
	if err := w.entry("."); err != nil {
		return Folder{}, err
	}
	return w.folder(rename, "no .json file is a lexicon document")
}

// Open is Read for a directory, or for a single file whatever its name.
func Open(path string, rename func(nsid string) string) (Folder, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return Folder{}, errIn(".", err)
	case info.IsDir():
		return Read(os.DirFS(path), rename)
	}
	w := walk{files: os.DirFS(filepath.Dir(path)), fileOf: map[string]string{}}
	if err := w.file(filepath.Base(path)); err != nil {
		return Folder{}, err
	}
	return w.folder(rename, "it is neither a folder nor a lexicon document")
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

// Print writes all that was read from the documents, the same way each time. A catalog's digest is made
// from it and stored, so the exported fields of document and schema are part of the stored format.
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

// A walk finds the documents among some files. It follows symbolic links, and enters each directory once.
type walk struct {
	files     fs.FS
	entered   []fs.FileInfo
	documents []document
	fileOf    map[string]string // by NSID
	warnings  []string
}

func (w *walk) folder(rename func(nsid string) string, ifEmpty string) (Folder, error) {
	if len(w.documents) == 0 {
		return Folder{}, errors.New(ifEmpty)
	}
	// A renamed document must not replace another beside it.
	sparingTwins := func(nsid string) string {
		if rename == nil || w.fileOf[nsid] != "" && w.fileOf[rename(nsid)] != "" {
			return nsid
		}
		return rename(nsid)
	}
	folder := Folder{Warnings: w.warnings}
	for _, doc := range w.documents {
		if len(doc.Defs) > 0 { // a placeholder replaces nothing
			folder.sources = append(folder.sources, source{doc, sparingTwins, doc.ID})
		}
	}
	return folder, nil
}

// errIn gives an error the name of its file, in place of a system call's. The folder itself is the caller's to name.
func errIn(name string, err error) error {
	if failed, is := errors.AsType[*fs.PathError](err); is {
		err = failed.Err
	}
	if name == "." {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (w *walk) entry(name string) error {
	switch info, err := fs.Stat(w.files, name); {
	case err == nil && info.IsDir():
		return w.directory(name, info)
	case strings.EqualFold(path.Ext(name), ".json"):
		return w.file(name)
	case name == ".":
		return errIn(name, err)
	case err != nil: // such as a link to a submodule that is not checked out
		w.warnings = append(w.warnings, fmt.Sprintf("%s leads nowhere: %v", name, errors.Unwrap(err)))
	}
	return nil
}

func (w *walk) directory(dir string, info fs.FileInfo) error {
	if slices.ContainsFunc(w.entered, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return nil
	}
	w.entered = append(w.entered, info)
	entries, err := fs.ReadDir(w.files, dir)
	if err != nil {
		return errIn(dir, err)
	}
	for _, entry := range entries {
		// These have other people's lexicons, and the copies that editors, archivers and volume mounts leave.
		if entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := w.entry(path.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

var lexiconVersion = regexp.MustCompile(`"lexicon"\s*:\s*1\b`)

func (w *walk) file(name string) error {
	text, err := fs.ReadFile(w.files, name)
	if err == nil {
		text, err = io.ReadAll(bom.NewReader(bytes.NewReader(text)))
	}
	if err != nil {
		return errIn(name, err)
	}
	switch doc, err := parseDocument(text); {
	case errors.Is(err, errNotLexicon):
		if lexiconVersion.Match(text) {
			w.warnings = append(w.warnings, name+" is passed over, though it has a lexicon within it; give each lexicon a file of its own")
		}
	case err != nil:
		return errIn(name, err)
	case w.fileOf[doc.ID] == "":
		w.fileOf[doc.ID], w.documents = name, append(w.documents, doc)
	case !slices.ContainsFunc(w.documents, func(other document) bool { return reflect.DeepEqual(doc, other) }):
		return fmt.Errorf("%s and %s both define %s, and differ", w.fileOf[doc.ID], name, doc.ID)
	}
	return nil
}
