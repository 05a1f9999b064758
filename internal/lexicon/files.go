package lexicon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"endorsed/internal/base/bom"
)

// A walk finds the documents among some files. It follows symbolic links, and enters each directory once.
type walk struct {
	files     fs.FS
	entered   []fs.FileInfo
	documents []document
	fileOf    map[string]string // by NSID
	warnings  []string
}

// walkFrom reads a directory, or one file whatever its name.
func walkFrom(files fs.FS, root string) (*walk, error) {
	w := &walk{files: files, fileOf: map[string]string{}}
	info, err := fs.Stat(files, root)
	switch {
	case err != nil:
	case info.IsDir():
		err = w.directory(root, info)
	default:
		err = w.file(root)
	}
	if err == nil && len(w.documents) == 0 {
		err = errors.New("no .json file is a lexicon document")
	}
	return w, err
}

func (w *walk) directory(dir string, info fs.FileInfo) error {
	if slices.ContainsFunc(w.entered, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return nil
	}
	w.entered = append(w.entered, info)
	entries, err := fs.ReadDir(w.files, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// These hold other people's lexicons, and the copies that editors, archivers and volume mounts leave.
		if entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := w.entry(path.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) entry(name string) error {
	switch info, err := fs.Stat(w.files, name); {
	case err == nil && info.IsDir():
		return w.directory(name, info)
	case strings.EqualFold(path.Ext(name), ".json"):
		return w.file(name)
	case err != nil: // such as a link to a submodule that is not checked out
		w.warnings = append(w.warnings, fmt.Sprintf("%s leads nowhere: %v", name, errors.Unwrap(err)))
	}
	return nil
}

var lexiconVersion = regexp.MustCompile(`"lexicon"\s*:\s*1\b`)

func (w *walk) file(name string) error {
	file, err := w.files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(bom.NewReader(file))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	switch doc, err := parseDocument(text); {
	case errors.Is(err, errNotLexicon):
		if lexiconVersion.Match(text) {
			w.warnings = append(w.warnings, name+" is passed over, though it has a lexicon within it; give each lexicon a file of its own")
		}
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case w.fileOf[doc.ID] == "":
		w.fileOf[doc.ID], w.documents = name, append(w.documents, doc)
	case !slices.ContainsFunc(w.documents, func(other document) bool { return reflect.DeepEqual(doc, other) }):
		return fmt.Errorf("%s and %s both define %s, and differ", w.fileOf[doc.ID], name, doc.ID)
	}
	return nil
}
