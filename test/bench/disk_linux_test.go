//go:build amd64 || arm64

package bench

import (
	"os"
	"syscall"
	"testing"

	"endorsed/internal/testing/testkit"
)

// needDisk skips the benchmark if dir is in memory, where no read would be counted.
func needDisk(b *testing.B, dir string) {
	const tmpfs, ramfs = 0x01021994, 0x858458f6
	var stat syscall.Statfs_t
	testkit.Must(b, syscall.Statfs(dir, &stat))
	if stat.Type == tmpfs || stat.Type == ramfs {
		b.Skipf("%s is in memory: set TMPDIR to a folder on a disk", dir)
	}
}

// evict drops a file from the page cache. The kernel would keep pages that are dirty or mapped.
func evict(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); err != nil {
		return err
	}
	const dontNeed = 4
	if _, _, errno := syscall.Syscall6(syscall.SYS_FADVISE64, file.Fd(), 0, 0, dontNeed, 0, 0); errno != 0 {
		return os.NewSyscallError("posix_fadvise", errno)
	}
	return nil
}
