package cache

import (
	"os"
	"runtime"
	"time"

	"github.com/edsrzf/mmap-go"

	"endorsed/internal/index/segment"
)

// linger is how long a mapping outlives its segment. The collector does not see
// views of it, so a call may still be reading one after its last use of the segment.
const linger = 3 * time.Second

// mapFile returns a file's segment. The mapping ends once nothing uses that.
func mapFile(file *os.File, open func([]byte) (*segment.Segment, error)) (*segment.Segment, error) {
	mapping, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, err
	}
	s, err := open(mapping)
	if err != nil {
		_ = mapping.Unmap()
		return nil, err
	}
	runtime.AddCleanup(s, func(m mmap.MMap) { time.AfterFunc(linger, func() { _ = m.Unmap() }) }, mapping)
	return s, nil
}
