package normalize

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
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

// Terms returns the distinct search terms of the texts: their words without case
// or accents, stemmed as English, less English stop words. Scripts without
// spaces give each character and each adjacent pair. Words are cut at 64 bytes.
func Terms(text ...string) []Term {
	terms := termSets.get()
	for _, rest := range text {
		for rest != "" {
			var chunk string
			chunk, rest, _ = strings.Cut(rest, " ")
			addTerms(terms, chunk)
		}
	}
	return termSets.finish(terms)
}

// QueryTerms returns the terms that a text must all have to match query. Only
// the first 500 bytes count. A query of stop words or punctuation has no terms.
func QueryTerms(query string) []Term { return Terms(cut(query, maxQueryBytes)) }

// An analysis is the one term, or zero for none, of a chunk: the text between two
// spaces. check is the chunk's hash XOR the term, so a half-written one fits no chunk.
type analysis struct{ check, term atomic.Uint64 }

// Stemming costs fifty times a look-up, and most words are common ones.
var (
	analyses  [1 << 15][2]analysis
	chunkSeed = maphash.MakeSeed()
)

func addTerms(terms *set[Term], chunk string) {
	hash := maphash.String(chunkSeed, chunk)
	bucket := &analyses[hash%uint64(len(analyses))]
	for i := range bucket {
		if term := bucket[i].term.Load(); bucket[i].check.Load()^term == hash {
			if term != 0 {
				terms.add(Term(term))
			}
			return
		}
	}
	var last Term
	words := analyze(make([]string, 0, 2), chunk)
	for _, word := range words {
		last = termOf(word)
		terms.add(last)
	}
	if len(words) <= 1 {
		slot := &bucket[rand.IntN(len(bucket))]
		slot.check.Store(hash ^ uint64(last))
		slot.term.Store(uint64(last))
	}
}

// analyze appends the stemmed words of chunk.
func analyze(terms []string, chunk string) []string {
	add := func(term string) { terms = append(terms, term) }
	for spaced := range spacedRuns(fold(chunk), add) {
		for segments := words.FromString(spaced); segments.Next(); {
			for word := range strings.FieldsFuncSeq(strings.TrimSuffix(segments.Value(), "'s"), isJoiner) {
				word = cut(word, maxWordBytes)
				if strings.IndexFunc(word, inWord) == 0 && !isStopWord(word) {
					add(stem(word))
				}
			}
		}
	}
	return terms
}

// isJoiner finds where Unicode sees one word and a searcher two, as in "l'océan" and "soil_carbon".
func isJoiner(r rune) bool { return r == '\'' || r == ':' || r == '_' }

func stem(word string) string {
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

func isStopWord(word string) bool {
	_, found := slices.BinarySearch(stopWords, word)
	return found
}

// stopWords is sorted. It leaves out words that are also names or nouns, such as
// "us", "who", "can", "will" and "may".
var stopWords = strings.Fields(`
	a about after am an and any are as at be because been before being between both but by
	did do does during each for from had has have having he her here him his how i if in into
	is it its me my no nor not of on or our she so some such than that the their them then
	there these they this those through to too until very was we were what when where which
	while whom why with you your`)
