package normalize

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"strings"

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
	if len(text) == 0 {
		return nil
	}
	terms := make([]Term, 0, usualWords)
	for _, rest := range text {
		for rest != "" {
			terms, rest = appendSome(terms, rest)
		}
	}
	terms = slices.DeleteFunc(distinct(terms, scatter), func(term Term) bool { return term == 0 })
	return append([]Term(nil), terms...)
}

// scatter depends on a secret, so that nobody can choose words that collide.
func scatter(term Term) uint64 { return uint64(term) * multiplier >> 32 }

var multiplier = rand.Uint64() | 1

// QueryTerms returns the terms that a text must all have to match query. Only
// the first 500 bytes count. A query of stop words or punctuation has no terms.
func QueryTerms(query string) []Term { return Terms(cut(query, maxQueryBytes)) }

// analyses remembers chunks, the text between two spaces, that have at most one
// word. It also remembers the words of other chunks, by a hash of their own.
var (
	analyses memo
	wordSeed = maphash.MakeSeed()
)

// appendSome appends the terms of the first chunks of text, and zero for some that have none.
// It looks them up in a loop of their own, so that their waits for memory overlap.
func appendSome(terms []Term, text string) (_ []Term, rest string) {
	var chunks [32]string
	var hashes [len(chunks)]uint64
	count := 0
	for ; count < len(chunks) && text != ""; count++ {
		end := strings.IndexByte(text, ' ')
		if end < 0 {
			end = len(text)
		}
		chunks[count], hashes[count] = text[:end], hashText(text[:end])
		text = text[min(end+1, len(text)):]
	}
	for i, hash := range hashes[:count] {
		if term, found := analyses.get(hash); found {
			terms = append(terms, term)
		} else {
			terms = appendTerms(terms, chunks[i], hash)
		}
	}
	return terms, text
}

// appendTerms works out the terms of a chunk that is not remembered.
func appendTerms(terms []Term, chunk string, hash uint64) []Term {
	words := analyze(make([]string, 0, 4), chunk)
	switch len(words) {
	case 0:
		analyses.put(hash, 0)
		return terms
	case 1:
		term := termOf(stem(words[0]))
		analyses.put(hash, term)
		return append(terms, term)
	}
	for _, word := range words {
		terms = append(terms, termOfWord(word))
	}
	return terms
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

// analyze appends the words of chunk, not yet stemmed.
func analyze(terms []string, chunk string) []string {
	add := func(term string) { terms = append(terms, term) }
	for spaced := range spacedRuns(fold(chunk), add) {
		for segments := words.FromString(spaced); segments.Next(); {
			for word := range strings.FieldsFuncSeq(strings.TrimSuffix(segments.Value(), "'s"), isJoiner) {
				word = cut(word, maxWordBytes)
				if strings.IndexFunc(word, inWord) == 0 && !isStopWord(word) {
					add(word)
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
