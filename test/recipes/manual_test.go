//go:build bridge

package recipes_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestTheManualShowsOnlyCodeThatIsRun(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join(testkit.Root(), path))
		testkit.Must(t, err)
		return string(text)
	}
	for page, source := range map[string]string{
		"docs/at-fund.md": "test/recipes/atfund.ts", "docs/redis.md": "examples/redis/keys.ts", "docs/lexicons.md": "examples/trails/caches.mjs",
	} {
		blocks := regexp.MustCompile("(?s)```[jt]s\n(.*?)```").FindAllStringSubmatch(read(page), -1)
		if len(blocks) == 0 {
			t.Errorf("%s shows no code", page)
		}
		for _, block := range blocks {
			if !strings.Contains(read(source), block[1]) {
				t.Errorf("%s shows code that %s lacks:\n%s", page, source, block[1])
			}
		}
	}
}
