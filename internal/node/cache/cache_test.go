package cache_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"endorsed/internal/index"
	"endorsed/internal/index/segment"
	"endorsed/internal/node/cache"
	"endorsed/internal/testing/testkit"
)

var catalog = [32]byte{1}

func open(t *testing.T, dir string) *cache.Folder {
	t.Helper()
	folder, err := cache.Open(dir, catalog)
	testkit.Must(t, err)
	t.Cleanup(folder.Close)
	return folder
}

func put(t *testing.T, folder *cache.Folder, text string) segment.File {
	t.Helper()
	file, err := folder.Put(func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
	testkit.Must(t, err)
	return file
}

func save(t *testing.T, folder *cache.Folder, files ...segment.File) {
	t.Helper()
	testkit.Must(t, folder.Save(index.Checkpoint{Files: [][]segment.File{files}, State: index.State{Began: 7}}))
}

// saved returns the text of the files that a start would get.
func saved(folder *cache.Folder) (texts []string, err error) {
	checkpoint, err := folder.Load(func(state index.State, _ string) error {
		if state.Began != 7 {
			return errors.New("another state")
		}
		return nil
	})
	for _, files := range checkpoint.Files {
		for _, file := range files {
			texts = append(texts, string(file.Bytes()))
			file.Close()
		}
	}
	return texts, err
}

func expectSaved(t *testing.T, folder *cache.Folder, want ...string) {
	t.Helper()
	got, err := saved(folder)
	testkit.Must(t, err)
	testkit.Equal(t, "what is saved", got, want)
}

func segments(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.segment"))
	testkit.Must(t, err)
	return files
}

func TestAFileStaysWhileItIsOpenOrSaved(t *testing.T) {
	dir := t.TempDir()
	folder := open(t, dir)
	first, second := put(t, folder, "first"), put(t, folder, "second")
	save(t, folder, first)
	first.Close()
	testkit.Equal(t, "files, of which one is saved and one open", len(segments(t, dir)), 2)
	save(t, folder, second)
	second.Close()
	testkit.Equal(t, "files after the next save", len(segments(t, dir)), 1)
	folder.Close()

	folder = open(t, dir)
	expectSaved(t, folder, "second")
	folder.Discard()
	if _, err := saved(folder); !errors.Is(err, cache.ErrNone) || len(segments(t, dir)) != 0 {
		t.Errorf("a discard leaves %v, and a start gets %v", segments(t, dir), err)
	}
}

func TestASecondProcessLeavesNoFileUntilItOwnsTheFolder(t *testing.T) {
	dir := t.TempDir()
	owner, second := open(t, dir), open(t, dir)
	save(t, owner, put(t, owner, "the owner's"))
	expectSaved(t, second, "the owner's")
	file := put(t, second, "the second's")
	second.Discard()
	testkit.Equal(t, "whether the second owns it", second.Own(), false)
	testkit.Equal(t, "files", len(segments(t, dir)), 1)

	owner.Close()
	testkit.Equal(t, "whether the second owns it then", second.Own(), true)
	save(t, second, file)
	expectSaved(t, open(t, dir), "the second's")
}

func TestABorrowedFolderNeitherReadsNorLeavesFiles(t *testing.T) {
	dir := t.TempDir()
	owner := open(t, dir)
	save(t, owner, put(t, owner, "the owner's"))
	owner.Close()
	borrowed, err := cache.Borrow(dir)
	testkit.Must(t, err)
	testkit.Equal(t, "its own file", string(put(t, borrowed, "borrowed").Bytes()), "borrowed")
	borrowed.Discard()
	if _, err := saved(borrowed); !errors.Is(err, cache.ErrNone) || borrowed.Own() {
		t.Errorf("it owns the folder, or a start gets %v", err)
	}
	testkit.Equal(t, "files", len(segments(t, dir)), 1)
	expectSaved(t, open(t, dir), "the owner's")
}

func TestASaveRestoresAFolderThatWasDeleted(t *testing.T) {
	dir := t.TempDir()
	folder := open(t, dir)
	file := put(t, folder, "mapped")
	testkit.Must(t, os.RemoveAll(dir))
	save(t, folder, file)
	expectSaved(t, open(t, dir), "mapped")
}

func TestACacheOfNoUseSaysWhy(t *testing.T) {
	for reason, spoil := range map[string]func(dir string, catalog *[32]byte) error{
		"manifest is damaged": func(dir string, _ *[32]byte) error { return os.Truncate(filepath.Join(dir, "manifest"), 40) },
		"no such file":        func(dir string, _ *[32]byte) error { return os.Remove(segments(t, dir)[0]) },
		"other apps": func(_ string, catalog *[32]byte) error {
			catalog[0]++
			return nil
		},
	} {
		dir, catalog := t.TempDir(), catalog
		folder := open(t, dir)
		save(t, folder, put(t, folder, "text"))
		folder.Close()
		testkit.Must(t, spoil(dir, &catalog))
		folder, err := cache.Open(dir, catalog)
		testkit.Must(t, err)
		if _, err := saved(folder); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
		folder.Close()
	}
}
