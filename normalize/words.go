package normalize

import (
	"hash/maphash"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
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

// fold removes the differences of case, accent and width.
func fold(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	text = norm.NFKD.String(strings.Map(dropSymbol, text))
	text = strings.Map(dropAccent, cases.Fold().String(text))
	return norm.NFC.String(plainLetters.Replace(text))
}

// plainLetters covers what Unicode does not decompose.
var plainLetters = strings.NewReplacer(
	"æ", "ae", "œ", "oe", "ø", "o", "ł", "l", "đ", "d", "ð", "d", "þ", "th", "ħ", "h", "ı", "i", "’", "'", "ʼ", "'")

// dropSymbol runs before decomposition, which would join the letters of ™ to a word.
func dropSymbol(r rune) rune {
	const zeroWidthSpace = '\u200b'
	switch {
	case r == zeroWidthSpace || unicode.Is(unicode.So, r):
		return ' '
	case unicode.Is(unicode.Cf, r): // soft hyphens, joiners and direction marks
		return -1
	}
	return r
}

// dropAccent keeps the marks that spell a word, such as Indic and Thai vowels
// and the voicing of kana.
func dropAccent(r rune) rune {
	const voiced, semiVoiced = '\u3099', '\u309a'
	if unicode.IsMark(r) && r != voiced && r != semiVoiced && unicode.In(r, unicode.Inherited, unicode.Hebrew, unicode.Arabic) {
		return -1
	}
	return r
}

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
