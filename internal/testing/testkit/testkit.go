// Package testkit holds what tests in several packages need: real servers,
// data sets and folders, two checks and a way to wait. No product code imports it.
package testkit

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Root returns the directory of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Shared returns the path of a file among the outside data sets, which live in
// ../shared beside the checkout. It skips the test where they are absent.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs the outside data set ../shared/%s", name)
	}
	return path
}

// Lexicons writes documents into a new folder, one to a file.
func Lexicons(t testing.TB, documents ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for i, text := range documents {
		Must(t, os.WriteFile(filepath.Join(dir, strconv.Itoa(i)+".json"), []byte(text), 0o600))
	}
	return dir
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test on a difference. It takes nil and empty for the same.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Eventually polls until check returns nil, and fails with its last error if
// that takes a minute. The bound only ends a hung test; it asserts no speed.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(pause)
	}
}
