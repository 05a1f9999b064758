package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime/metrics"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// bbolt's Tx.Check trusts a file's pointers and lengths, in a goroutine of its own,
// so a bad one ends the process or fills its memory. The check therefore runs in a
// child: this same program, which checkVariable diverts before it reaches main.
const checkVariable = "ENDORSED_CHECK_FILE"

// The child's verdicts are exit codes that neither Go nor a program without the check gives.
const exitSound, exitDamaged = 80, 81

// crash matches the ways in which a bad page makes Go end a process. A signal from outside is none of them.
var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: (fault|stack overflow|.*out of memory))`)

func init() {
	if path := os.Getenv(checkVariable); path != "" {
		os.Exit(runCheck(path))
	}
}

func checkInChild(path string) error {
	said, err := runChild(path)
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		switch {
		case exit.ExitCode() == exitSound:
			return nil
		case exit.ExitCode() == exitDamaged:
			return damaged(path, errors.New(string(said)))
		case crash.Match(exit.Stderr):
			return damaged(path, malformed("it crashed the check"))
		case len(exit.Stderr) > 0:
			reason, _, _ := bytes.Cut(exit.Stderr, []byte("\n"))
			err = errors.New(string(reason))
		}
	}
	return fmt.Errorf("the process that checks %s did not finish, which is no sign of damage: %w",
		path, cmp.Or(err, errors.New("it gave no verdict")))
}

func runChild(path string) ([]byte, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.Command(program)
	// Its bound on memory must depend neither on our GOGC nor on the number of cores.
	child.Env = []string{checkVariable + "=" + path, "GOGC=50", "GOMAXPROCS=2"}
	if _, err := child.StdinPipe(); err != nil {
		return nil, err
	}
	return child.Output()
}

// runCheck is the child's main, and returns its exit code.
func runCheck(path string) int {
	go func() { // an orphan would keep the file locked against the next start
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	db, err := openBolt(path, bolt.Options{ReadOnly: true})
	var tx *bolt.Tx
	if err == nil {
		tx, err = db.Begin(false)
	}
	if err != nil {
		fmt.Fprint(os.Stderr, err)
		return 1
	}
	verdict, contents := make(chan error), make(chan error)
	go func() { verdict <- awaitRunaway(tx.Size()) }()
	// Side by side, the two checks share their reads of a file that is larger than memory.
	go func() { contents <- db.View(checkBuckets) }()
	go func() {
		if err := <-tx.Check(); err != nil {
			verdict <- malformed(err)
			return
		}
		verdict <- cmp.Or(<-contents, checkLeaves(tx))
	}()
	if err := <-verdict; err != nil {
		fmt.Print(err)
		return exitDamaged
	}
	return exitSound
}

// awaitRunaway returns once this process has used far more than a sound file of that size needs.
// It counts the processor's time and not the clock's, so a slow disk or a busy machine cannot trip it.
func awaitRunaway(size int64) error {
	mostMemory, mostTime := uint64(64<<20+size/16), time.Duration(10+size>>22)*time.Second
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	var usage syscall.Rusage
	for {
		time.Sleep(20 * time.Millisecond)
		metrics.Read(memory)
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		if memory[0].Value.Uint64() > mostMemory || time.Duration(usage.Utime.Nano()) > mostTime {
			return malformed("the check would not end")
		}
	}
}
