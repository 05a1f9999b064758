package changes

import "testing"

// SetPerScan makes a walk scan more often, for one test.
func SetPerScan(t *testing.T, bookmarks int) {
	usual := perScan
	perScan = bookmarks
	t.Cleanup(func() { perScan = usual })
}
