package bench

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

// A cgroup limits the memory of a daemon, with the page cache that it fills.
// It is a new child of the benchmark's own cgroup, which is left as it is.
type cgroup struct {
	dir string
	v2  bool
}

// newCgroup skips the benchmark where it can make none. Version 2 lends the memory
// controller only to the children of a cgroup that has it in cgroup.subtree_control.
func newCgroup(b *testing.B, bytes int) cgroup {
	need := func(err error) {
		if err != nil {
			b.Skipf("cannot make a memory cgroup of %d MB: %v", bytes/1e6, err)
		}
	}
	own, err := ownCgroup()
	need(err)
	dir, err := os.MkdirTemp(own.dir, "endorsed-bench-")
	need(err)
	g := cgroup{dir, own.v2}
	g.removeAtEnd(b)

	memory, swap, swapBytes := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes // memory and swap together
	if g.v2 {
		memory, swap, swapBytes = "memory.max", "memory.swap.max", 0
	}
	need(g.set(memory, bytes))
	if err := g.set(swap, swapBytes); !errors.Is(err, fs.ErrNotExist) { // a kernel may not count swap
		need(err)
	}
	need(exec.Command("sh", "-c", g.join()).Run())
	b.Cleanup(func() {
		if g.kills() > 0 {
			b.Errorf("the kernel killed the daemon at its limit of %d MB", bytes/1e6)
		}
	})
	return g
}

func ownCgroup() (own cgroup, err error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return own, err
	}
	for line := range strings.Lines(string(text)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			return cgroup{dir: filepath.Join("/sys/fs/cgroup/memory", path)}, nil
		}
		if controllers == "" {
			own = cgroup{dir: filepath.Join("/sys/fs/cgroup", path), v2: true}
		}
	}
	_, err = os.Stat(filepath.Join(own.dir, "cgroup.controllers"))
	return own, err
}

// removeAtEnd leaves the removal to a shell that waits for the end of its input, so that Ctrl-C leaves no cgroup either.
func (g cgroup) removeAtEnd(b *testing.B) {
	const script = `trap '' INT TERM HUP; read _; for _ in $(seq 100); do rmdir "$0" && exit; sleep 0.2; done; exit 1`
	shell := exec.Command("sh", "-c", script, g.dir)
	input, err := shell.StdinPipe()
	testkit.Must(b, err)
	testkit.Must(b, shell.Start())
	b.Cleanup(func() {
		if err := errors.Join(input.Close(), shell.Wait()); err != nil {
			b.Errorf("removing %s: %v", g.dir, err)
		}
	})
}

func (g cgroup) set(name string, value int) error {
	file, err := os.OpenFile(filepath.Join(g.dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}

// join is the command by which a shell moves itself in.
func (g cgroup) join() string { return "echo $$ > " + quoted(filepath.Join(g.dir, "cgroup.procs")) }

// confine returns a script that moves in and then becomes the binary, or today's if that is empty.
func (g cgroup) confine(b *testing.B, binary string) string {
	binary = cmp.Or(binary, testkit.Command(b.Context(), b, nil).Path)
	path, script := filepath.Join(b.TempDir(), "confined"), fmt.Sprintf("#!/bin/sh\n%s && exec %s \"$@\"\n", g.join(), quoted(binary))
	testkit.Must(b, os.WriteFile(path, []byte(script), 0o700))
	return path
}

func quoted(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// kills counts the processes that the kernel has killed for want of memory.
func (g cgroup) kills() float64 {
	name := "memory.oom_control"
	if g.v2 {
		name = "memory.events"
	}
	text, _ := os.ReadFile(filepath.Join(g.dir, name))
	return numberAfter(string(text), "oom_kill ")
}
