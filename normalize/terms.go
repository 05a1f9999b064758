package normalize

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"github.com/clipperhouse/uax29/v2/words"
)

const maxQueryBytes = 500

// A Term stands for a stemmed word: the first 8 bytes of its SHA-256, and never
// zero. It is the same in every process, so it may be stored. Among a million
// words, a search meets a false match once in 10^13.
type Term uint64

func termOf(word string) Term {
	sum := sha256.Sum256([]byte(word))
	return Term(max(binary.BigEndian.Uint64(sum[:]), 1))
}

// Terms returns the distinct search terms of the texts, in order: their words without
// case or accents, stemmed as English, less English stop words. Scripts without
// spaces give each character and each adjacent pair. Words are cut at 64 bytes.
func Terms(text ...string) []Term {
	terms := make([]Term, 0, usualWords)
	for _, each := range text {
		for chunk := range strings.SplitSeq(each, " ") {
			terms = appendTerms(terms, chunk)
		}
	}
	return distinct(terms)
}

// QueryTerms returns the terms that a text must all have to match query. Only
// the first 500 bytes count. A query of stop words or punctuation has no terms.
func QueryTerms(query string) []Term { return Terms(cut(query, maxQueryBytes)) }

// A memo maps the hashes of texts to terms, without a lock. Analysing a word costs ten times
// a look-up and most words are common, so it saves two fifths of the work on a record.
//
// A slot is overwritten by any text that falls on it. Its check is the hash XOR the
// term, so a slot that two writers have mixed up matches no text.
type memo [1 << 16]struct{ check, term atomic.Uint64 }

func (m *memo) get(hash uint64) (_ Term, found bool) {
	slot := &m[hash%uint64(len(m))]
	term := slot.term.Load()
	return Term(term), slot.check.Load()^term == hash
}

func (m *memo) put(hash uint64, term Term) {
	slot := &m[hash%uint64(len(m))]
	slot.check.Store(hash ^ uint64(term))
	slot.term.Store(uint64(term))
}

// analyses has the term of each chunk, the text between two spaces, that is one word, and zero for
// each that has none. It also has the words of other chunks, under a seed of their own.
var (
	analyses            memo
	chunkSeed, wordSeed = maphash.MakeSeed(), maphash.MakeSeed()
)

func appendTerms(terms []Term, chunk string) []Term {
	hash := maphash.String(chunkSeed, chunk)
	term, found := analyses.get(hash)
	if !found {
		words := analyze(chunk)
		if len(words) > 1 {
			for _, word := range words {
				terms = append(terms, termOfWord(word))
			}
			return terms
		}
		term = 0
		if len(words) == 1 {
			term = termOf(stem(words[0]))
		}
		analyses.put(hash, term)
	}
	if term == 0 {
		return terms
	}
	return append(terms, term)
}

func termOfWord(word string) Term {
	hash := maphash.String(wordSeed, word)
	term, found := analyses.get(hash)
	if !found {
		term = termOf(stem(word))
		analyses.put(hash, term)
	}
	return term
}

// analyze returns the words of a chunk, not yet stemmed.
func analyze(chunk string) (found []string) {
	add := func(word string) { found = append(found, word) }
	for spaced := range spacedRuns(fold(chunk), add) {
		for segments := words.FromString(spaced); segments.Next(); {
			for word := range strings.FieldsFuncSeq(strings.TrimSuffix(segments.Value(), "'s"), isJoiner) {
				word = cut(word, maxWordBytes)
				if strings.IndexFunc(word, inWord) == 0 && !slices.Contains(stopWords, word) {
					add(word)
				}
			}
		}
	}
	return found
}

// isJoiner finds where Unicode sees one word and a searcher two, as in "l'océan" and "soil_carbon".
func isJoiner(r rune) bool { return r == '\'' || r == ':' || r == '_' }

func stem(word string) string {
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// stopWords leaves out words that are also names or nouns, such as
// "us", "who", "can", "will" and "may".
var stopWords = strings.Fields(`
	a about after am an and any are as at be because been before being between both but by
	did do does during each for from had has have having he her here him his how i if in into
	is it its me my no nor not of on or our she so some such than that the their them then
	there these they this those through to too until very was we were what when where which
	while whom why with you your`)
