package normalize

import (
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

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
