package store

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// bbolt trusts its file: it panics at a bad page, or passes over rows without a word. So a file is checked before
// anything is written to it. This process checks its length and its headers, and a child checks the rest.
//
// Two kinds of damage pass. One is a changed byte in a row, which is skipped if it no longer decodes. The other is
// a key in a branch page that became lower but is still in order: scans can give old rows once a commit has
// changed the page below it, until the next start refuses the file.

// damaged is the one message for a file that cannot be trusted.
func damaged(path string, what error) error {
	return fmt.Errorf("%w: %s is damaged: %w. It was left untouched. "+
		"To recover, move it aside, then run 'endorsed import BACKUP', or start afresh and let the backfill refill it; "+
		"blocks, and which notifications were read, come back only from a backup", ErrUnusable, path, what)
}

func cutShort(size, needed int64) error {
	return fmt.Errorf("it is cut short, to %d of at least %d bytes", size, needed)
}

func malformed(reason any) error {
	return fmt.Errorf("a page is malformed (%.200s)", fmt.Sprint(reason))
}

// guard reports a panic as damage, for that is how bbolt meets a bad page.
func guard(path string, do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = damaged(path, errors.New("a part of it is gone or cannot be read"))
		default:
			err = damaged(path, malformed(reason))
		}
	}()
	return do()
}

// checkFile cannot write: it opens the file only for reading, under a lock that keeps writers out.
// A fresh file, which this process has just made, is spared the child.
func checkFile(path string, fresh bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() == 0 {
		return damaged(path, errors.New("it is empty")) // bbolt would make a new store of it
	}
	db, err := openBolt(path, bolt.Options{ReadOnly: true})
	switch {
	case errors.Is(err, ErrLocked), errors.As(err, new(syscall.Errno)):
		return err
	case errors.Is(err, bolterrors.ErrInvalid):
		return damaged(path, errors.New("it does not begin as a bbolt file does"))
	case err != nil:
		return damaged(path, fmt.Errorf("its header is cut short or malformed (%w)", err))
	}
	defer db.Close()
	info, err := file.Stat() // only now can it no longer grow
	if err != nil {
		return err
	}
	err = db.View(func(tx *bolt.Tx) error {
		if info.Size() < tx.Size() {
			return cutShort(info.Size(), tx.Size())
		}
		return checkHeaders(file, db.Info().PageSize)
	})
	if err != nil {
		return damaged(path, err)
	}
	if fresh {
		return nil
	}
	_, _ = io.Copy(io.Discard, file) // bbolt turns read-ahead off, so it would fetch an uncached file page by page
	return checkInChild(path)
}

// checkHeaders wants both meta pages whole. bbolt would take the other one, and lose the last commit without a word.
func checkHeaders(file *os.File, pageSize int) error {
	const metaAt, checksumAt = 16, 56
	for id := range 2 {
		meta := make([]byte, checksumAt+8)
		if _, err := file.ReadAt(meta, int64(id*pageSize+metaAt)); err != nil {
			return err
		}
		sum := fnv.New64a()
		sum.Write(meta[:checksumAt])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[checksumAt:]) {
			return fmt.Errorf("header page %d fails its checksum", id)
		}
	}
	return nil
}

// checkBuckets finds what is sound to bbolt, but is not a store.
func checkBuckets(tx *bolt.Tx) error {
	if tx.Bucket(stampBucket) != nil {
		format, err := strconv.Atoi(readStamp(tx).format)
		if err == nil && format > Format {
			return nil // its layout is unknown here, and Head says to upgrade
		}
	}
	for _, name := range buckets {
		if tx.Bucket(name) == nil {
			return fmt.Errorf("it has no %q bucket", name)
		}
		if !lengthsAddUp(tx.Bucket(name)) {
			return malformed(fmt.Sprintf("the lengths in its %q bucket do not add up", name))
		}
	}
	if !keysHaveSize(tx.Bucket(logBucket), 16) || !keysHaveSize(tx.Bucket(claimsBucket), 8+sha256.Size) {
		return errors.New("a key of its log or claims is malformed")
	}
	var want stamp
	got := readStamp(tx)
	if last, _ := tx.Bucket(logBucket).Cursor().Last(); last != nil {
		want = stamp{strconv.Itoa(Format), logPosition(last).String(), got.cursor}
		if got.format == format1 || got.format == migrating {
			want.format = got.format
		}
	}
	if got != want {
		return errors.New("its stamp does not match its last commit")
	}
	if _, err := strconv.ParseInt(got.cursor, 10, 64); err != nil && got.cursor != "" {
		return errors.New("its cursor is not a time")
	}
	return nil
}

// checkLeaves finds a leaf whose count became 0. Tx.Check passes it, and a cursor steps over its rows.
func checkLeaves(tx *bolt.Tx) error {
	for id := 0; ; id++ {
		page, err := tx.Page(id)
		switch {
		case page == nil:
			return err
		case page.Type == "leaf" && page.Count == 0:
			return malformed(fmt.Sprintf("page %d has no keys", id))
		case page.Type != "free" && page.Type != "meta":
			id += page.OverflowCount
		}
	}
}

// lengthsAddUp finds a wrong count or length in a leaf, which Tx.Check passes, and which would
// hide rows or cut them. bbolt leaves no gaps, so the entries must fill what Stats says is in use.
func lengthsAddUp(b *bolt.Bucket) bool {
	const headerSize = 16 // of a page, and of an entry
	stats, cursor := b.Stats(), b.Cursor()
	used := headerSize * (stats.LeafPageN + stats.InlineBucketN)
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		used += headerSize + len(key) + len(value)
	}
	return used == stats.LeafInuse+stats.InlineBucketInuse && int64(used) < b.Tx().Size()
}

func keysHaveSize(b *bolt.Bucket, size int) bool {
	cursor := b.Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		if len(key) != size {
			return false
		}
	}
	return true
}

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
