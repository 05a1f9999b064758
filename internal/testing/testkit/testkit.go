// Package testkit holds what tests in several packages need: real servers,
// the outside data sets, and a way to wait. No product code imports it.
package testkit

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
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
