package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// proc reads one of the daemon's files. On a system without /proc, every figure here is zero.
func (r *rig) proc(name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", r.PID, name))
	return string(text)
}

// cpu returns the daemon's user and system time so far, in seconds.
func (r *rig) cpu() float64 {
	const utime, stime, ticksPerSecond = 11, 12, 100 // the fields count from after the name
	_, rest, _ := strings.Cut(r.proc("stat"), ") ")
	fields := strings.Fields(rest)
	if len(fields) <= stime {
		return 0
	}
	var user, system float64
	_, _ = fmt.Sscan(fields[utime]+" "+fields[stime], &user, &system)
	return (user + system) / ticksPerSecond
}

// settle waits until the daemon is idle, so that work it has put off is not charged to the next measure.
func (r *rig) settle() {
	for going := lasting(2 * time.Minute); going(); {
		cpu, read := r.cpu(), r.diskRead()
		time.Sleep(300 * time.Millisecond)
		if r.cpu()-cpu < 0.015 && r.diskRead() == read {
			return
		}
	}
	r.b.Log("the daemon is still busy")
}

func numberAfter(text, name string) (number float64) {
	_, rest, _ := strings.Cut(text, name)
	_, _ = fmt.Sscan(rest, &number)
	return number
}

// diskRead returns the bytes that the daemon has had fetched from the disk, by page faults and readahead too.
func (r *rig) diskRead() float64 { return numberAfter(r.proc("io"), "read_bytes:") }

func statusMB(status, name string) float64 { return numberAfter(status, name+":") * 1024 / 1e6 }

func (r *rig) peakMB() float64 { return statusMB(r.proc("status"), "VmHWM") }

// peaksDuring returns the most anonymous and file-backed memory that was resident. The kernel keeps neither peak.
func (r *rig) peaksDuring(work func()) (anonMB, fileMB float64) {
	stop := every(2*time.Millisecond, func() {
		status := r.proc("status")
		anonMB = max(anonMB, statusMB(status, "RssAnon"))
		fileMB = max(fileMB, statusMB(status, "RssFile")+statusMB(status, "RssShmem")) // the folder may be on a tmpfs
	})
	defer stop()
	work()
	stop() // before the peaks are read
	return anonMB, fileMB
}

// mappedMB sums the mappings of files in the cache folder, deleted ones too.
func (r *rig) mappedMB() (mb float64) {
	for line := range strings.Lines(r.proc("maps")) {
		if strings.Contains(line, r.cache) {
			var from, to uint64
			_, _ = fmt.Sscanf(line, "%x-%x", &from, &to)
			mb += float64(to-from) / 1e6
		}
	}
	return mb
}

func (r *rig) folderMB() (mb float64) {
	_ = filepath.Walk(r.cache, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			mb += float64(info.Size()) / 1e6
		}
		return nil
	})
	return mb
}
