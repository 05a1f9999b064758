package atfund

import (
	"iter"
	"regexp"
	"strings"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// A subject is what a request asks about.
type subject struct {
	key string
	// spelling finds key when it is asked for again. It is key itself wherever that does.
	spelling string
}

// withoutAt drops the @ that people type before a handle. Only queries lose it: in a record
// it is part of the key, as it is for at.fund.
func withoutAt(asked string) string {
	if rest, found := strings.CutPrefix(strings.TrimLeftFunc(asked, unicode.IsSpace), "@"); found {
		return rest
	}
	return asked
}

// findSubject reads a subject as a query spells it.
func findSubject(s *index.Snapshot, asked string) (subject, error) {
	found, err := findKey(s, withoutAt(asked))
	if withoutAt(found.spelling) != found.spelling {
		found.spelling = "@" + found.spelling
	}
	return found, err
}

// findKey reads a subject as a record may spell it. Normalising a key again may change it, as it
// does "a.example.", or refuse it, as it does "[::1]". So a key that is in use stands for itself.
func findKey(s *index.Snapshot, text string) (subject, error) {
	key, err := normalize.Subject(text)
	switch {
	case err == nil && key == text, text != "" && inUse(s, text):
		return subject{text, text}, nil
	case err != nil:
		return subject{}, err
	}
	if again, _ := normalize.Subject(key); again != key && !inUse(s, key) {
		return subject{key, text}, nil
	}
	return subject{key, key}, nil
}

// inUse reports whether anyone endorses a key, or depends on it.
func inUse(s *index.Snapshot, key string) bool {
	for _, nsid := range [...]syntax.NSID{dependencies, legacyDependencies} {
		for range s.Table(nsid).Linking(dependsOn, key) {
			return true
		}
	}
	return Count(s, key) > 0
}

// subjectFilter is findSubject for GraphQL, over the keys that a collection links at a path.
func subjectFilter(name, description string, of syntax.NSID, path record.Path) index.Filter {
	// Paths finds each value that is a key, and this finds the rest.
	respelled := func(s *index.Snapshot, values []string) iter.Seq[index.Entry] {
		return func(yield func(index.Entry) bool) {
			for _, value := range values {
				found, err := findKey(s, value)
				if err != nil || found.key == value {
					continue
				}
				for e := range s.Table(of).Linking(path, found.key) {
					if !yield(e) {
						return
					}
				}
			}
		}
	}
	return index.Filter{Name: name, Description: description, Type: index.ByKey, Key: CheckSubject, Paths: []record.Path{path}, Find: respelled}
}

// oddHost matches the short hosts that a URL may have, and that are refused without one.
var oddHost = regexp.MustCompile(`^(\.|\[[0-9a-f:]+\])$`)

// CheckSubject refuses what can be neither a spelling nor a key. It returns a query's subject without its @.
func CheckSubject(asked string) (string, error) {
	text := withoutAt(asked)
	const longestSpelling, longestKey = 2048, 16 << 10 // lower case and encoding lengthen a name
	lengthened := len(text) > longestSpelling && len(text) <= longestKey && !strings.ContainsAny(text, "/: ")
	if lengthened || oddHost.MatchString(text) {
		return text, nil
	}
	_, err := normalize.Subject(text)
	return text, err
}
