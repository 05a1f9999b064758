package normalize

import (
	"hash/maphash"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxWordBytes = 64

// Words returns the distinct words of the texts, without case or accents, for
// matching by prefix. Nothing is stemmed or dropped, and all punctuation
// separates, so a handle gives its labels. Use it for both text and query.
// Words are cut at 64 bytes, and may share memory with the input.
func Words(text ...string) []string {
	words := make([]string, 0, usualWords)
	add := func(word string) { words = append(words, word) }
	for _, each := range text {
		for spaced := range spacedRuns(fold(each), add) {
			for word := range strings.FieldsFuncSeq(spaced, func(r rune) bool { return !inWord(r) }) {
				add(cut(word, maxWordBytes))
			}
		}
	}
	return append([]string(nil), distinct(words, hashText)...)
}

func hashText(text string) uint64 { return maphash.String(textSeed, text) }

var textSeed = maphash.MakeSeed()

// spacedRuns yields the parts of text whose scripts put spaces between words.
// Elsewhere a word may start at any character, so gram is given each character
// and each adjacent pair: a word's grams are then among those of any text that
// contains it.
func spacedRuns(text string, gram func(string)) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, previous := 0, ""
		for i, r := range text {
			if !isUnspaced(r) {
				previous = ""
				continue
			}
			if start < i && !yield(text[start:i]) {
				return
			}
			current := string(r)
			gram(current)
			if previous != "" {
				gram(previous + current)
			}
			start, previous = i+len(current), current
		}
		yield(text[start:])
	}
}

// isUnspaced includes Hangul, which joins particles to its words.
func isUnspaced(r rune) bool {
	const firstThai, longVowel = '\u0e00', 'ー'
	return r >= firstThai && inWord(r) && (r == longVowel || unicode.In(r,
		unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) }

// cut shortens text to at most limit bytes without splitting a character.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
