package store_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

var damageRounds = flag.Int("damage-rounds", 30, "how many copies to damage in each way")

var pageSize = os.Getpagesize()

func dbPath(dir string) string { return filepath.Join(dir, "endorsed.db") }

// A specimen is a sound file with branches, overflows, inline buckets and free pages.
type specimen struct {
	data  []byte
	rows  int
	pages map[string][]int // offsets, by bbolt's name for the kind
}

func newSpecimen(t *testing.T) specimen {
	dir := t.TempDir()
	s := must(store.OpenFile(dir))(t)
	var head record.Position
	for batch := range 6 {
		c := store.Commit{After: head, Cursor: 1, Drops: []record.Key{post(batch).Key()}}
		for n := range 50 {
			row := post(batch*50 + n)
			row.Body = strings.Repeat("x", 100+pageSize*2*(n/49))
			c.Puts = append(c.Puts, row)
		}
		head = must(s.Commit(t.Context(), c))(t).Position
	}
	must(s.Claim(t.Context(), "token", time.Hour))(t)
	made := specimen{rows: len(scanAll(t, s)), pages: map[string][]int{}}
	testkit.Must(t, s.Close())

	db := must(bolt.Open(dbPath(dir), 0, nil))(t)
	defer db.Close()
	tx := must(db.Begin(false))(t)
	defer func() { _ = tx.Rollback() }()
	for id := 0; id*pageSize < int(tx.Size()); id++ {
		info := must(tx.Page(id))(t)
		made.pages[info.Type] = append(made.pages[info.Type], id*pageSize)
		if info.Type != "free" {
			id += info.OverflowCount
		}
	}
	made.data = must(os.ReadFile(dbPath(dir)))(t)[:tx.Size()]
	return made
}

func expectDamage(t *testing.T, err error, dir string, data []byte) {
	t.Helper()
	if !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), dbPath(dir)+" is damaged") {
		t.Fatalf("got %v, want a report of damage", err)
	}
	if !bytes.Equal(must(os.ReadFile(dbPath(dir)))(t), data) {
		t.Fatalf("the file changed, after %v", err)
	}
}

// refusedOrWorks is the property. It reports whether the file was refused.
func refusedOrWorks(t *testing.T, dir string, data []byte, rows int) bool {
	t.Helper()
	testkit.Must(t, os.WriteFile(dbPath(dir), data, 0o600))
	s, err := store.OpenFile(dir)
	if err != nil {
		expectDamage(t, err, dir, data)
		return true
	}
	defer s.Close()
	head, _, err := s.Head(t.Context())
	if err != nil && strings.Contains(err.Error(), "upgrade endorsed") {
		return true // the format's digit became a higher one
	}
	testkit.Must(t, err)
	keys := 0
	count := store.Selection{Wanted: func(record.Key) bool { keys++; return true }}
	testkit.Must(t, s.Scan(t.Context(), count, func([]record.Row) error { return nil }))
	equal(t, "keys", keys, rows)
	must(s.Log(t.Context(), record.Position{}, 100))(t)
	must(s.Claim(t.Context(), "another", time.Hour))(t)
	must(s.Commit(t.Context(), store.Commit{After: head, Puts: []record.Row{post(100)}, TrimLog: head.Offset}))(t)
	return false
}

func TestADamagedFileIsRefusedUntouchedOrWorks(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	sound, dir := newSpecimen(t), t.TempDir()
	equal(t, "the sound file is refused", refusedOrWorks(t, dir, sound.data, sound.rows), false)
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	flip := func(part []byte) { part[random.IntN(len(part))] ^= byte(1 + random.IntN(255)) }

	t.Run("cut", func(t *testing.T) {
		lengths := []int{0, 1, pageSize, 2 * pageSize, len(sound.data) - pageSize, len(sound.data) - 1}
		for range *damageRounds {
			lengths = append(lengths, random.IntN(len(sound.data)))
		}
		for _, length := range lengths {
			equal(t, fmt.Sprint("refused at ", length), refusedOrWorks(t, dir, sound.data[:length], sound.rows), true)
		}
	})
	for _, way := range []struct {
		name    string
		certain bool // to be noticed
		damage  func(page []byte)
	}{
		{"zeroed", true, func(page []byte) { clear(page) }},
		{"random", true, func(page []byte) { _, _ = source.Read(page) }},
		{"random after the header", true, func(page []byte) { _, _ = source.Read(page[16:]) }},
		{"flip in the header", false, func(page []byte) { flip(page[:16]) }},
		{"flip near the start", false, func(page []byte) { flip(page[16:300]) }},
		{"flip anywhere", false, flip},
	} {
		t.Run(way.name, func(t *testing.T) {
			for round := range *damageRounds {
				kind := []string{"meta", "freelist", "branch", "leaf", "leaf"}[round%5]
				at := sound.pages[kind][random.IntN(len(sound.pages[kind]))]
				data := slices.Clone(sound.data)
				way.damage(data[at:][:pageSize])
				if !refusedOrWorks(t, dir, data, sound.rows) && way.certain {
					t.Fatalf("the %s page at %d went unnoticed", kind, at)
				}
			}
		})
	}
}

func TestPointersAndLengthsThatWouldEndTheProcessAreRefused(t *testing.T) {
	sound, order := newSpecimen(t), binary.NativeEndian
	branch, leaf, freelist := sound.pages["branch"][0], sound.pages["leaf"][0], sound.pages["freelist"][0]
	for name, damage := range map[string]func([]byte){
		"a branch that is its own child": func(data []byte) { order.PutUint64(data[branch+24:], uint64(branch/pageSize)) },
		"a child beyond the file":        func(data []byte) { order.PutUint64(data[branch+24:], 1<<30) },
		"an endless overflow":            func(data []byte) { order.PutUint32(data[leaf+12:], 1<<32-1) },
		"a value of 2 GB":                func(data []byte) { order.PutUint32(data[leaf+28:], 1<<31-2) },
		"a leaf with no keys":            func(data []byte) { order.PutUint16(data[leaf+10:], 0) },
		"a leaf that hides a key":        func(data []byte) { data[leaf+10]-- },
		"a value that is a byte short":   func(data []byte) { data[leaf+28]-- },
		"an endless freelist":            func(data []byte) { order.PutUint32(data[freelist+12:], 1<<32-1) },
		"a key of 2 GB":                  func(data []byte) { order.PutUint32(data[branch+20:], 1<<31-2) },
		"a free page that is in use":     func(data []byte) { order.PutUint64(data[freelist+16:], uint64(leaf/pageSize)) },
		"a freelist of 8 TB": func(data []byte) {
			order.PutUint16(data[freelist+10:], 0xffff)
			order.PutUint64(data[freelist+16:], 1<<40)
		},
	} {
		data := slices.Clone(sound.data)
		damage(data)
		equal(t, name+" is refused", refusedOrWorks(t, t.TempDir(), data, sound.rows), true)
	}
}

func TestADamagedHeaderPageLosesNoCommitInSilence(t *testing.T) {
	sound := newSpecimen(t)
	for _, at := range sound.pages["meta"] { // either may be the newer
		data := slices.Clone(sound.data)
		data[at+64]++
		equal(t, fmt.Sprint("refused at ", at), refusedOrWorks(t, t.TempDir(), data, sound.rows), true)
	}
}

func TestASoundBoltFileThatIsNoStoreIsRefused(t *testing.T) {
	sound := newSpecimen(t)
	put := func(tx *bolt.Tx, bucket, key, value string) error {
		return tx.Bucket([]byte(bucket)).Put([]byte(key), []byte(value))
	}
	for says, edit := range map[string]func(*bolt.Tx) error{
		`no "stamp" bucket`: func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte("stamp")) },
		`no "rows" bucket`:  func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte("rows")) },
		"log or claims":     func(tx *bolt.Tx) error { return put(tx, "log", "short", "") },
		"last commit":       func(tx *bolt.Tx) error { return put(tx, "stamp", "head", "1-1") },
		"cursor":            func(tx *bolt.Tx) error { return put(tx, "stamp", "cursor", "soon") },
		"upgrade endorsed": func(tx *bolt.Tx) error {
			return errors.Join(put(tx, "stamp", "format", "3"), tx.DeleteBucket([]byte("log")))
		},
	} {
		dir := t.TempDir()
		testkit.Must(t, os.WriteFile(dbPath(dir), sound.data, 0o600))
		db := must(bolt.Open(dbPath(dir), 0, nil))(t)
		testkit.Must(t, errors.Join(db.Update(edit), db.Close()))
		data := must(os.ReadFile(dbPath(dir)))(t)
		s, err := store.OpenFile(dir)
		if err == nil {
			_, _, err = s.Head(t.Context())
			testkit.Must(t, s.Close())
		}
		if !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
		equal(t, says+" is untouched", bytes.Equal(must(os.ReadFile(dbPath(dir)))(t), data), true)
	}
}

func TestDamageToAnOpenFileFailsEveryUseAndHangsNone(t *testing.T) {
	sound := newSpecimen(t)
	for name, data := range map[string][]byte{
		"emptied":            {},
		"cut to its header":  sound.data[:2*pageSize],
		"zeroed":             make([]byte, len(sound.data)),
		"zeroed past header": append(slices.Clone(sound.data[:2*pageSize]), make([]byte, len(sound.data)-2*pageSize)...),
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			testkit.Must(t, os.WriteFile(dbPath(dir), sound.data, 0o600))
			s := must(store.OpenFile(dir))(t)
			testkit.Must(t, os.WriteFile(dbPath(dir), data, 0o600))
			errs := make([]error, 9)
			var group sync.WaitGroup
			for n := 0; n < len(errs); n += 3 {
				group.Go(func() { _, errs[n] = s.Get(t.Context(), []record.Key{post(9).Key()}) })
				group.Go(func() { _, errs[n+1] = s.Commit(t.Context(), store.Commit{}) })
				group.Go(func() { _, errs[n+2] = s.Claim(t.Context(), "another", time.Hour) })
			}
			group.Wait()
			testkit.Must(t, s.Close())
			for _, err := range errs {
				expectDamage(t, err, dir, data)
			}
		})
	}
}

// The check is stricter than bbolt, so it must be shown to pass all that bbolt writes.
func TestNoHistoryOfCommitsLooksDamaged(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var head record.Position
	for range *damageRounds {
		s := must(store.OpenFile(dir))(t)
		s.LogBytes = 1 << random.IntN(20)
		c, dropping := store.Commit{After: head}, random.IntN(2) == 0
		from, step := random.IntN(2)*random.IntN(3000), 1+random.IntN(2)*random.IntN(9)
		to := min(3000, from+1<<random.IntN(16))
		for n := from; n < to; n += step {
			row := post(n)
			row.Body = strings.Repeat("x", random.IntN(1<<random.IntN(14)))
			if dropping {
				c.Drops = append(c.Drops, row.Key())
			} else {
				c.Puts = append(c.Puts, row)
			}
		}
		head = must(s.Commit(t.Context(), c))(t).Position
		testkit.Must(t, s.Close())
	}
}

func TestACrashedCreationIsNoStoreAndOpeningWritesNothing(t *testing.T) {
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(dbPath(dir)+".new-1", nil, 0o600))
	equal(t, "HasFile", store.HasFile(dir), false)
	testkit.Must(t, must(store.OpenFile(dir))(t).Close())
	equal(t, "files", len(must(os.ReadDir(dir))(t)), 2)
	before := must(os.ReadFile(dbPath(dir)))(t)
	testkit.Must(t, must(store.OpenFile(dir))(t).Close())
	equal(t, "untouched", bytes.Equal(must(os.ReadFile(dbPath(dir)))(t), before), true)
}
