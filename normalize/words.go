package normalize

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

const maxWordBytes = 64

// usualWords is more than most texts have.
const usualWords = 128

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
	return distinct(words)
}

// distinct returns a copy of some items without the repeats, in order. It overwrites items.
func distinct[T comparable](items []T) []T {
	kept, beyond := items[:0], map[T]bool{}
	for _, item := range items {
		if slices.Contains(kept[:min(len(kept), usualWords)], item) || beyond[item] {
			continue
		}
		if len(kept) >= usualWords { // up to there a scan is faster than a map
			beyond[item] = true
		}
		kept = append(kept, item)
	}
	return append([]T(nil), kept...)
}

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

// fold removes the differences of case, accent, width and keyboard.
func fold(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	text = norm.NFKD.String(strings.Map(dropSymbol, text))
	text = strings.Map(dropAccent, cases.Fold().String(text))
	text = strings.Map(plainDigit, text)
	return norm.NFC.String(plainLetters.Replace(text))
}

// plainLetters covers what Unicode does not decompose. By now a presentation
// form is its letter, and a letter has lost its hamza or madda.
var plainLetters = strings.NewReplacer(
	"æ", "ae", "œ", "oe", "ø", "o", "ł", "l", "đ", "d", "ð", "d", "þ", "th", "ħ", "h", "ı", "i", "’", "'", "ʼ", "'",

	"\u0671", alef, "\u0672", alef, "\u0673", alef, // with wasla or a wavy hamza
	"\u0649", yeh, "\u06cc", yeh, "\u06d2", yeh, // alef maksura, Farsi yeh, yeh barree
	"\u06a9", kaf, // keheh
	"\u0629", heh, "\u06c3", heh, // ta marbuta, and Urdu's
	"\u06be", heh, "\u06c1", heh, "\u06d5", heh, // heh doachashmee, heh goal, ae
	"\u0640", "", "\u0674", "", "\u06e5", "", "\u06e6", "", // tatweel, and marks that Unicode counts as letters
	"\u066b", ".", "\u066c", ",", // within Arabic numbers

	// Older Malayalam and Bengali keyboards write these as a consonant, a virama and a joiner.
	"ൺ", "ണ്", "ൻ", "ന്", "ർ", "ര്", "ൽ", "ല്", "ൾ", "ള്", "ൿ", "ക്", "ৎ", "ত্",
)

const alef, yeh, kaf, heh = "\u0627", "\u064a", "\u0643", "\u0647"

// dropSymbol runs before decomposition, which would join the letters of ™ to a
// word, and put a space before the presentation form of an Arabic vowel.
func dropSymbol(r rune) rune {
	const zeroWidthSpace = '\u200b'
	switch {
	case r == zeroWidthSpace || unicode.Is(unicode.So, r):
		return ' '
	case isInvisible(r), '\ufc5e' <= r && r <= '\ufc63', '\ufe70' <= r && r <= '\ufe7f':
		return -1
	}
	return r
}

// isInvisible finds soft hyphens, joiners, direction marks, fillers and the like.
func isInvisible(r rune) bool {
	return unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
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

// plainDigit gives any script's digit in ASCII. Unicode keeps digits in runs from zero to nine.
func plainDigit(r rune) rune {
	if !unicode.IsDigit(r) {
		return r
	}
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return '0' + (r-zero)%10
}
