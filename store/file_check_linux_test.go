package store_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

// checkerOf returns the process that is checking the store in dir, or 0.
func checkerOf(dir string) int {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if env, _ := os.ReadFile("/proc/" + child + "/environ"); bytes.Contains(env, []byte(dbPath(dir))) {
				pid, _ := strconv.Atoi(child)
				return pid
			}
		}
	}
	return 0
}

// openUnder opens a sound store, and sends its checker a signal if it is quick enough.
func openUnder(dir string, signal syscall.Signal) error {
	done := make(chan error, 1)
	go func() {
		s, err := store.OpenFile(dir)
		if err == nil {
			err = s.Close()
		}
		done <- err
	}()
	for len(done) == 0 {
		if pid := checkerOf(dir); pid != 0 {
			_ = syscall.Kill(pid, signal)
			break
		}
	}
	return <-done
}

func TestACheckThatIsEndedFromOutsideIsNoDamage(t *testing.T) {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		t.Skip("this kernel does not list a process's children")
	}
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(dbPath(dir), newSpecimen(t).data, 0o600))
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGSEGV} {
		var err error
		testkit.Eventually(t, func() error {
			err = openUnder(dir, signal)
			if err == nil {
				return errors.New("the check ended before the signal")
			}
			return nil
		})
		if errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), "no sign of damage") {
			t.Errorf("%v: %v", signal, err)
		}
	}
	testkit.Must(t, must(store.OpenFile(dir))(t).Close())
}

// The test runs a copy of itself, which deletes its own program.
func TestACheckThatCannotStartIsNoDamage(t *testing.T) {
	if program := os.Getenv("TEST_COPY"); program != "" {
		dir := t.TempDir()
		testkit.Must(t, os.Remove(program))
		testkit.Must(t, must(store.OpenFile(dir))(t).Close()) // a new file needs no check
		_, err := store.OpenFile(dir)
		if err == nil || errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), "no sign of damage") {
			t.Fatal(err)
		}
		return
	}
	program := filepath.Join(t.TempDir(), "copy")
	// Were the copy written here, another test's fork could hold it open, and it would not run.
	testkit.Must(t, exec.Command("cp", must(os.Executable())(t), program).Run())
	copied := exec.Command(program, "-test.run", t.Name())
	copied.Env = append(os.Environ(), "TEST_COPY="+program)
	if output, err := copied.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
