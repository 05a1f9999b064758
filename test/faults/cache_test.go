package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func lexiconWith(property string) string {
	return `{"lexicon":1,"id":"com.example.post","defs":{"main":{"type":"record","record":{"type":"object","properties":{"` + property + `":{"type":"string"}}}}}}`
}

func (r *cacheRig) rollBack() {
	r.do(r.redis, "SAVE")
	daemon := r.cachedWriter()
	r.send(100)
	r.caughtUp(daemon)
	r.stop(daemon, 0)
	r.redis.Kill()
	r.redis.Start()
}

var spoilers = map[string]func(*cacheRig){
	"missing":               func(r *cacheRig) { r.must(os.RemoveAll(r.dir)) },
	"a segment cut short":   func(r *cacheRig) { r.must(os.Truncate(r.segment(0), 100)) },
	"an empty segment":      func(r *cacheRig) { r.must(os.Truncate(r.segment(0), 0)) },
	"a manifest cut short":  func(r *cacheRig) { r.must(os.Truncate(r.manifest(), 10)) },
	"a damaged head":        func(r *cacheRig) { r.flipAByte(r.segment(0)) },
	"a damaged manifest":    func(r *cacheRig) { r.flipAByte(r.manifest()) },
	"a missing segment":     func(r *cacheRig) { r.must(os.Remove(r.segment(0))) },
	"a swapped segment":     func(r *cacheRig) { r.write(r.segment(0), r.read(r.segment(1))) },
	"a store rolled back":   (*cacheRig).rollBack,
	"a store that was lost": func(r *cacheRig) { r.do(r.redis, "FLUSHALL") },
	"a store that went another way": func(r *cacheRig) {
		r.rollBack()
		r.bypass(300)
	},
	"another store": func(r *cacheRig) {
		r.set("ENDORSED_KEY_PREFIX", "other:")
		r.bypass(100)
	},
	"too old for the log": func(r *cacheRig) {
		r.bypass(50)
		r.bypass(50)
		r.do(r.redis, "XTRIM endorse:db:log MAXLEN 1")
	},
	"another release": func(r *cacheRig) {
		r.binary = filepath.Join(r.TempDir(), "endorsed")
		// While this process had the file open to write, any other test's fork could keep it busy.
		r.must(exec.Command("sh", "-c", `cp "$0" "$1" && echo >> "$1"`, r.usualBinary(), r.binary).Run())
	},
	"other apps": func(r *cacheRig) { r.stop(r.cached("--read-only", "--apps", "atfund"), 1) },
	"other lexicons": func(r *cacheRig) {
		dir := testkit.Lexicons(r, lexiconWith("text"))
		r.set("ENDORSED_LEXICONS", dir)
		r.stop(r.cached(), 1)
		r.write(filepath.Join(dir, "0.json"), []byte(lexiconWith("note")))
	},
}

func TestACacheOfNoUseIsRebuiltOnce(t *testing.T) {
	t.Parallel()
	for name, spoil := range spoilers {
		t.Run(name, func(t *testing.T) {
			r := newCacheRig(t)
			spoil(r)
			r.do(r.redis, "SLOWLOG RESET")
			daemon := r.cached()
			testkit.Equal(t, "whether it scanned the rows", r.scannedRows(), true)
			r.answersAsFromTheRows(daemon)
			r.stop(daemon, 1)

			daemon = r.resumes()
			r.agreeLive(daemon)
			r.stop(daemon, 0)
		})
	}
}

func TestACacheThatIsBehindCatchesUpFromTheLog(t *testing.T) {
	r := newCacheRig(t)
	r.bypass(len(r.unsent))
	daemon := r.resumes()
	r.must(r.check(daemon))
	r.stop(daemon, 0)
}

func TestACacheBehindALogWithAHoleGivesWayToTheRows(t *testing.T) {
	r := newCacheRig(t)
	r.bypass(50)
	r.bypass(50)
	entries := r.redis.XRevRangeN(t.Context(), "endorse:db:log", "+", "-", 1).Val()
	r.bypass(50)
	r.do(r.redis, "XDEL endorse:db:log "+entries[0].ID)
	daemon := r.cached()
	r.must(r.check(daemon))
	testkit.Equal(t, "the exit code", daemon.Stop(), 0)
	r.must(r.check(r.resumes()))
}

func TestACacheFollowsAStoreThatGoesBackUnderItsDaemon(t *testing.T) {
	r := newCacheRig(t)
	r.do(r.redis, "SAVE")
	replica := r.cached("--read-only")
	r.bypass(300)
	r.caughtUp(replica)
	r.redis.Kill()
	r.redis.Start()
	r.await(replica, "the earlier cursor", func(h status.Health) bool { return h.Store.Reloads > 0 && h.Cursor == r.storedCursor() })
	r.stop(replica, 0)
	daemon := r.cached("--read-only")
	r.answersAsFromTheRows(daemon)
	r.stop(daemon, 0)
}

func TestACacheOutlivesKillsDuringIngest(t *testing.T) {
	r := newCacheRig(t)
	for len(r.unsent) > 0 {
		daemon, point := r.resumes(), timeOf(r.unsent[0])
		r.send(300)
		r.await(daemon, "the point of the kill", func(h status.Health) bool { return h.Cursor >= point })
		r.send(50)
		daemon.Kill()
	}
	halfWritten := filepath.Join(r.dir, "index-1234567890.segment")
	r.write(halfWritten, r.read(r.segment(0))[:50])
	daemon := r.resumes()
	r.agree(daemon)
	r.stop(daemon, 0)
	if _, err := os.Stat(halfWritten); err == nil {
		t.Error("a half-written segment was left")
	}
}

func TestASecondProcessSharesTheFolderAndThenTakesIt(t *testing.T) {
	r := newCacheRig(t)
	first, second := r.cachedWriter(), r.cachedWriter()
	r.logged(second, "another process has the index cache")
	r.send(500)
	r.agreeLive(first, second)
	r.stop(first, 0)
	r.finish(second)
	r.stop(second, 0)

	r.do(r.redis, "XTRIM endorse:db:log MAXLEN 1") // so that only the second's cache will do
	r.must(r.check(r.resumes()))
}

// rewrite writes the same records anew, enough of them for a segment that goes to a file.
func (r *cacheRig) rewrite(round int) {
	for n := range 1200 {
		body := fmt.Sprintf(`{"title":"Round %d","shortDescription":%q,"createdAt":"2026-01-01T00:00:00Z"}`, round, strings.Repeat("x", 200))
		r.emit(simnet.Create(r.last+1, simnet.DID(n%50), "org.hypercerts.claim.activity", fmt.Sprint(n), body))
	}
}

func TestTheFolderStaysBoundedUnderUpdates(t *testing.T) {
	r := newCacheRig(t)
	daemon := r.resumes()
	r.rewrite(0)
	r.caughtUp(daemon)
	r.stop(daemon, 0)
	_, once := r.segments()

	daemon = r.resumes()
	for round := range 6 {
		before, _ := r.segments()
		r.rewrite(1 + round)
		r.caughtUp(daemon)
		r.until("a new segment, and the old ones gone", func() bool {
			paths, size := r.segments()
			return size < 4*once && slices.ContainsFunc(paths, func(path string) bool { return !slices.Contains(before, path) })
		})
	}
	r.stop(daemon, 0)
	r.must(r.check(r.resumes()))
}

func (r *cacheRig) leavesAlone(names ...string) {
	for _, name := range names {
		r.must(os.MkdirAll(filepath.Dir(filepath.Join(r.dir, name)), 0o700))
		r.write(filepath.Join(r.dir, name), []byte(name))
	}
	r.flipAByte(r.manifest())
	r.stop(r.cached(), 1)
	for _, name := range names {
		testkit.Equal(r, name, string(r.read(filepath.Join(r.dir, name))), name)
	}
}

func TestOtherFilesInTheFolderAreLeftAlone(t *testing.T) {
	newCacheRig(t).leavesAlone("notes.txt", "holiday.segment", "1.segment.bak", "manifest.json", "lost+found/1.segment")
}

// withAnEndorsement gives a cache the records of a PDS. It returns the key of one's row, and a way to run a verb.
func withAnEndorsement(t *testing.T) (r *cacheRig, key string, run func(args ...string) int) {
	r, people := &cacheRig{rig: newRig(t), dir: t.TempDir()}, newCrowd(t)
	people.act(20)
	run = func(args ...string) int {
		result := testkit.Run(t, r.env, slices.Concat(args, people.Flags(), []string{"--discover"})...)
		t.Log(args, result.Stdout, result.Stderr)
		return result.Code
	}
	testkit.Equal(t, "a backfill", run("backfill", "--cache-dir", r.dir), 0)
	testkit.Equal(t, "verify on a sound store", run("verify", "--cache-dir", r.dir), 0)
	return r, slices.Min(r.redis.Keys(t.Context(), "endorse:db:row:r:*").Val()), run
}

func TestVerifyAndBackfillSeeARowThatOnlyTheCacheHas(t *testing.T) {
	r, key, run := withAnEndorsement(t)
	r.do(r.redis, "DEL "+key)
	copied := t.TempDir()
	r.must(os.CopyFS(copied, os.DirFS(r.dir)))
	testkit.Equal(t, "verify", run("verify", "--cache-dir", copied), 1)
	testkit.Equal(t, "a backfill", run("backfill", "--cache-dir", r.dir), 0)
	testkit.Equal(t, "rows restored", r.redis.Exists(t.Context(), key).Val(), 1)
}

func TestVerifySeesABodyThatChangedButKeptItsLength(t *testing.T) {
	r, key, run := withAnEndorsement(t)
	damaged := strings.Replace(r.redis.Get(t.Context(), key).Val(), "site", "mite", 1)
	r.must(r.redis.Set(t.Context(), key, damaged, 0).Err())
	testkit.Equal(t, "verify with a new folder", run("verify"), 1)
	testkit.Equal(t, "verify with the cache", run("verify", "--cache-dir", r.dir), 1)
}
