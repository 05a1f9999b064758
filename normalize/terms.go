package normalize

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"github.com/clipperhouse/uax29/v2/words"
)

const maxQueryBytes = 500

// Terms returns the distinct search terms of the texts: their words without case
// or accents, stemmed as English, less English stop words. Scripts without
// spaces give each character and each adjacent pair. Words are cut at 64 bytes,
// and terms share no memory with the input.
func Terms(text ...string) []string {
	terms := newWordSet()
	for _, rest := range text {
		for rest != "" {
			var chunk string
			chunk, rest, _ = strings.Cut(rest, " ")
			for _, term := range cachedTerms(chunk) {
				terms.add(term)
			}
		}
	}
	return terms.finish()
}

// QueryTerms returns the terms that a text must all have to match query. Only
// the first 500 bytes count. A query of stop words or punctuation has no terms.
func QueryTerms(query string) []string { return Terms(cut(query, maxQueryBytes)) }

// An analysis holds the terms of a chunk, which is the text between two spaces.
// It fills one cache line, with room for the usual single term.
type analysis struct {
	chunk chunkKey
	terms []string
	first [1]string
}

// A chunkKey is a short chunk, padded, with its length in the last byte.
type chunkKey [24]byte

// Stemming costs twenty times a look-up, and most words are common ones. Each
// bucket keeps its two newest chunks, so the cache needs no lock and stays near 3 MB.
var (
	analyses     [1 << 14][2]atomic.Pointer[analysis]
	analysisSeed = maphash.MakeSeed()
)

func cachedTerms(chunk string) []string {
	var key chunkKey
	if len(chunk) >= len(key) {
		return analyze(nil, chunk)
	}
	key[len(key)-1] = byte(copy(key[:], chunk))
	bucket := &analyses[maphash.String(analysisSeed, chunk)%uint64(len(analyses))]
	for i := range bucket {
		if known := bucket[i].Load(); known != nil && known.chunk == key {
			return known.terms
		}
	}
	fresh := &analysis{chunk: key}
	fresh.terms = analyze(fresh.first[:0], chunk)
	bucket[1].Store(bucket[0].Swap(fresh))
	return fresh.terms
}

// analyze appends the terms of chunk.
func analyze(terms []string, chunk string) []string {
	add := func(term string) { terms = append(terms, term) }
	for spaced := range spacedRuns(fold(chunk), add) {
		for segments := words.FromString(spaced); segments.Next(); {
			word := cut(strings.Trim(segments.Value(), "_"), maxWordBytes)
			if strings.IndexFunc(word, inWord) == 0 && !isStopWord(word) {
				add(stem(word))
			}
		}
	}
	return terms
}

func stem(word string) string {
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return strings.Clone(env.Current())
}

func isStopWord(word string) bool {
	_, found := slices.BinarySearch(stopWords, strings.TrimSuffix(word, "'s"))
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
