package bench

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"endorsed/internal/testing/testkit"
)

// A usage is what the daemon has spent. That of a daemon that has ended is zero, but for the clock and Redis.
type usage struct {
	seconds, cpu  float64
	read, written float64 // bytes to and from the disk
	commands      int
	sent          int // bytes from Redis
}

var epoch = time.Now()

func (r *rig) usage() usage {
	return usage{
		time.Since(epoch).Seconds(), r.cpu(), r.diskRead(), numberAfter(r.proc("io"), "\nwrite_bytes:"),
		r.redis.Billed(), r.redisStat("Stats", "total_net_output_bytes"),
	}
}

func (r *rig) since(before usage) usage {
	now := r.usage()
	return usage{
		now.seconds - before.seconds, now.cpu - before.cpu, now.read - before.read, now.written - before.written,
		now.commands - before.commands, now.sent - before.sent,
	}
}

var phaseColumns = []string{"Phase", "Peak RssAnon", "Peak RssFile", "Mapped", "Folder", "Disk read", "Written", "Time", "CPU", "Redis", "Result"}

// phase prints what some work cost.
func (r *rig) phase(name string, work func() (result string)) { r.phaseSince(r.usage(), name, work) }

func (r *rig) phaseSince(before usage, name string, work func() (result string)) {
	var result string
	anon, file := r.peaksDuring(func() { result = work() })
	spent := r.since(before)
	row(name, "%.0f MB | %.0f MB | %.0f MB | %.0f MB | %.1f MB | %.0f MB | %.1f s | %.2f s | %d commands, %.1f MB | %s",
		anon, file, r.mappedMB(), r.folderMB(), spent.read/1e6, spent.written/1e6, spent.seconds, spent.cpu,
		spent.commands, float64(spent.sent)/1e6, result)
}

// restart starts a daemon that has ended, with none of its folder in memory.
func (r *rig) restart(name string) {
	r.evictFolder()
	before, folder := r.usage(), r.folderMB()
	r.launch()
	r.phaseSince(before, name, func() string {
		r.await(name, isReady)
		ready := r.since(before)
		time.Sleep(5 * time.Second)
		read := r.diskRead() / 1e6
		r.settle()
		result := fmt.Sprintf("%s; ready in %.1f s and %.2f CPU s; %.1f MB read by 5 s later", r.holdings(), ready.seconds, ready.cpu, read)
		if folder > 0 {
			result += fmt.Sprintf(", %.3f of the folder", read/folder)
		}
		return result
	})
}

func (r *rig) holdings() string {
	records := r.records()
	return fmt.Sprintf("%d records, %.0f bytes of files each", records, r.folderMB()*1e6/float64(records))
}

// coldPhase is a phase, if it is chosen, on a new daemon that has read only what its start needs.
func (r *rig) coldPhase(name string, work func() (result string)) {
	if !chosen(name) {
		return
	}
	r.Stop()
	r.evictFolder()
	r.start()
	r.settle()
	r.phase(name, work)
}

func (r *rig) evictFolder() {
	testkit.Must(r.b, filepath.WalkDir(r.cache, func(path string, entry fs.DirEntry, err error) error {
		if entry == nil { // the folder was dropped
			return nil
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return evict(path)
	}))
}
