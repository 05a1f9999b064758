package normalize

import "sync"

// A wordSet gathers distinct words in the order of their first appearance.
type wordSet struct {
	seen  map[string]struct{}
	words []string
}

var wordSets = sync.Pool{New: func() any { return &wordSet{seen: map[string]struct{}{}} }}

func newWordSet() *wordSet { return wordSets.Get().(*wordSet) }

func (s *wordSet) add(word string) {
	s.seen[word] = struct{}{}
	if len(s.seen) > len(s.words) {
		s.words = append(s.words, word)
	}
}

// finish returns the words, nil for none, and ends the use of s.
func (s *wordSet) finish() []string {
	words := append([]string(nil), s.words...)
	// Clearing a map costs as much as its largest size, so a large one is not kept.
	if len(words) <= 512 {
		clear(s.seen)
		s.words = s.words[:0]
		wordSets.Put(s)
	}
	return words
}
