package style

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)?\)`) // a URL has a colon
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	testkit.Must(t, err)
	return codeBlock.ReplaceAllString(string(text), "")
}

func hasAnchor(text, anchor string) bool {
	for _, found := range heading.FindAllStringSubmatch(text, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(found[1]), "")
		if "#"+strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}

func manual(t *testing.T) (readme string, pages []string) {
	t.Helper()
	pages, err := filepath.Glob(filepath.Join(testkit.Root(), "docs", "*.md"))
	testkit.Must(t, err)
	return filepath.Join(testkit.Root(), "README.md"), pages
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	readme, pages := manual(t)
	for _, page := range append(pages, readme, filepath.Join(testkit.Root(), "CHANGELOG.md")) {
		for _, found := range link.FindAllStringSubmatch(prose(t, page), -1) {
			target, anchor := page, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			_, err := os.Stat(target)
			if err != nil || anchor != "" && !hasAnchor(prose(t, target), anchor) {
				t.Errorf("%s links to %s%s, which does not exist", filepath.Base(page), found[1], anchor)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme, pages := manual(t)
	text := prose(t, readme)
	for _, page := range pages {
		if name := "docs/" + filepath.Base(page); !strings.Contains(text, "("+name+") |") {
			t.Errorf("the README's tables lack %s", name)
		}
	}
}
