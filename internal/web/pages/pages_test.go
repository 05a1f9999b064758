package pages_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/pages"
)

func TestGraphiQLsPolicyAllowsJustTheFilesThatItPins(t *testing.T) {
	body, _, policy := pages.File("graphiql.html")
	var pinned []string
	for _, file := range regexp.MustCompile(`"(https:[^"]+)"\s*(integrity="sha256-)?`).FindAllStringSubmatch(string(body), -1) {
		if file[2] == "" {
			t.Errorf("%s is not pinned", file[1])
		}
		pinned = append(pinned, file[1])
	}
	allowed := regexp.MustCompile(`https:[^ ;]*`).FindAllString(policy, -1)
	testkit.Equal(t, "files", len(pinned), 4)
	testkit.Equal(t, "allowed", slices.Sorted(slices.Values(allowed)), slices.Sorted(slices.Values(pinned)))
	if scripts := regexp.MustCompile(`script-src [^;]*`).FindString(policy); strings.Contains(scripts, "unsafe") {
		t.Errorf("the policy has %s", scripts)
	}
}
