package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

const (
	unwritable = "cannot write the index's files"
	// A daemon that waits may hold mostWaiting bytes, which a flood is well over.
	floodRecords, floodRecordBytes, mostWaiting = 110, 900_000, 75 << 20
)

// limitFiles makes every write of a daemon's fail, as a full disk would. It needs no privilege.
func (r *rig) limitFiles(d *testkit.Daemon) (lift func()) {
	var usual unix.Rlimit
	r.must(unix.Prlimit(d.PID, unix.RLIMIT_FSIZE, nil, &usual))
	r.must(unix.Prlimit(d.PID, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: usual.Max}, nil))
	return func() { r.must(unix.Prlimit(d.PID, unix.RLIMIT_FSIZE, &usual, nil)) }
}

func (r *rig) flood() {
	for n := range floodRecords {
		r.emit(simnet.Create(r.last+1, simnet.DID(n), activities, "large", padded(floodRecordBytes)))
	}
}

func (r *rig) processorTime(d *testkit.Daemon) (total time.Duration) {
	const userTime, systemTime, tick = 13, 14, 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.PID))
	r.must(err)
	for _, field := range strings.Fields(string(stat))[userTime : systemTime+1] {
		ticks, err := strconv.Atoi(field)
		r.must(err)
		total += time.Duration(ticks) * tick
	}
	return total
}

// restsOnAFullDisk watches the only daemon of the store for longer than its longest
// pause between tries. A slow machine only makes each bound easier to meet.
func (r *rig) restsOnAFullDisk(d *testkit.Daemon) status.Health {
	r.Helper()
	const watched = 2500 * time.Millisecond
	const lateWaits = 2 // for the log, by a writer that has only just made its last commit
	before := r.await(d, unwritable, func(h status.Health) bool {
		return h.Status == "degraded" && strings.Contains(h.Store.Reason, unwritable)
	})
	commands, busy := r.redis.Billed(), r.processorTime(d)
	time.Sleep(watched)
	commands, busy = r.redis.Billed()-commands, r.processorTime(d)-busy
	var after status.Report
	r.must(d.Get("/status", &after))
	if commands > lateWaits || busy > watched/3 || after.Memory.LiveBytes > mostWaiting {
		r.Errorf("in %s of waiting it sent %d commands, worked for %s and came to hold %d MB", watched, commands, busy, after.Memory.LiveBytes>>20)
	}
	if after.Cursor != before.Cursor || after.Cursor == r.last || after.Store.State != "waiting" {
		r.Errorf("/health had %+v, and then %+v", before, after.Health)
	}
	return after.Health
}

func TestAFullDiskIsWaitedOut(t *testing.T) {
	r := newRig(t)
	writer := r.midStream()
	follower := r.replica()
	r.caughtUp(follower)
	sets := r.endorsements()
	readsGoOn := func(d *testkit.Daemon) {
		t.Helper()
		r.must(same("the waiting daemon", endorsementsOf(d), sets))
		r.reader(d).queries()
	}

	t.Log("the writer")
	r.must(unix.Kill(follower.PID, unix.SIGSTOP)) // so that all commands are the writer's
	liftWriter, liftFollower := r.limitFiles(writer), r.limitFiles(follower)
	r.flood()
	r.send(500)
	r.restsOnAFullDisk(writer)
	readsGoOn(writer)
	liftWriter()
	r.agreeLive(writer)
	testkit.Equal(t, "the writer's reloads", r.health(writer).Store.Reloads, 0)
	writer.Kill()

	t.Log("a follower")
	r.must(unix.Kill(follower.PID, unix.SIGCONT))
	r.restsOnAFullDisk(follower)
	_, err := recordsOf(follower)()
	r.must(err)
	liftFollower()
	r.agreeLive(follower)
	testkit.Equal(t, "the follower's reloads", r.health(follower).Store.Reloads, 0)
	follower.Kill()

	t.Log("a cold load")
	r.do(r.redis, "ACL SETUSER default -mget") // which holds the load back until the disk is full
	cold := testkit.Serve(t, r.env, "--read-only")
	lift := r.limitFiles(cold)
	r.do(r.redis, "ACL SETUSER default +mget")
	testkit.Equal(t, "ready", r.restsOnAFullDisk(cold).Ready, false)
	lift()
	r.must(r.check(cold.Ready()))
}

func TestADaemonStartsOnADiskThatIsReallyFull(t *testing.T) {
	r, disk := newCacheRig(t), t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { r.must(unix.Unmount(disk, unix.MNT_DETACH)) })
	r.must(os.CopyFS(disk, os.DirFS(r.dir)))
	r.dir = disk
	ballast := filepath.Join(disk, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}

	daemon := r.resumes()
	r.must(r.check(daemon))
	// It goes on until a save has failed.
	r.await(daemon, "a wait", func(h status.Health) bool {
		r.emit(endorsement(r.last + 1))
		return h.Store.State == "waiting"
	})
	r.send(400)
	r.waiting(daemon, "no space left on device")
	stored, err := r.redis.Sets()
	r.must(err)
	r.must(same("the waiting daemon", endorsementsOf(daemon), stored))

	r.must(os.Remove(ballast))
	r.finish(daemon)
	r.stop(daemon, 0)
	r.hasOnlyWhatTheManifestNames()
	r.must(r.check(r.resumes()))
}
