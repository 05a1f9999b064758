package normalize

import (
	"slices"
	"testing"
	"unicode"
)

func TestSpellingsThatReadAlikeMatch(t *testing.T) {
	for name, spellings := range map[string][]string{
		"tatweel":            {"كتاب", "كت\u0640\u0640\u0640اب", "\u0640كتاب\u0640"},
		"yeh":                {"عل\u064a", "عل\u0649", "عل\u06cc", "عل\u06d2"},
		"yeh with hamza":     {"ر\u0626يس", "ر\u06cc\u0654يس", "ر\u0649\u0654يس"},
		"kaf":                {"\u0643تاب", "\u06a9تاب"},
		"heh":                {"خان\u0647", "خان\u0629", "خان\u06c0", "خان\u06c1", "خان\u06c2", "خان\u06c3", "خان\u06be", "خان\u06d5"},
		"alef":               {"\u0627حمد", "\u0622حمد", "\u0623حمد", "\u0625حمد", "\u0671حمد", "\u0672حمد", "\u0673حمد", "\u0675حمد"},
		"Quranic marks":      {"له", "ل\u064eه\u064f\u06e5", "ل\u0640\u0670ه\u06e6"},
		"digits":             {"2049", "٢٠٤٩", "۲۰۴۹", "२०४९", "๒๐๔๙", "２０４９"},
		"numbers":            {"1,000.5", "١\u066c٠٠٠\u066b٥"},
		"presentation forms": {"سلامي", "\ufeb3\ufefc\ufee3\ufef2", "\ufeb3\ufe76\ufefc\ufee3\ufc60\ufbfd"},
		"joiners":            {"ميروم", "می\u200cروم", "م\u200dیروم", "\u200fمیروم\u061c"},
		"other invisibles":   {"river", "ri\u2060ver", "ri\u034fver", "ri\u180bver", "ri\u3164ver", "ri\ufe0fver"},
		"chillu":             {"അവ\u0d7b", "അവ\u0d28\u0d4d\u200d"},
		"khanda ta":          {"হঠা\u09ce", "হঠা\u09a4\u09cd\u200d"},
	} {
		terms, words := Terms(spellings[0]), Words(spellings[0])
		if len(terms) != 1 || len(words) == 0 {
			t.Errorf("%s: %d terms and the words %q", name, len(terms), words)
		}
		for _, spelling := range spellings[1:] {
			if !slices.Equal(QueryTerms(spelling), terms) || !slices.Equal(Words(spelling), words) {
				t.Errorf("%s: %+q gives %+q; want %+q", name, spelling, Words(spelling), words)
			}
		}
	}
}

func TestLettersThatReadApartStayApart(t *testing.T) {
	for _, pair := range [][2]string{{"كل", "گل"}, {"بر", "پر"}, {"حال", "خال"}, {"بنت", "بنة"}, {"٢", "٣"}} {
		if fold(pair[0]) == fold(pair[1]) {
			t.Errorf("%s and %s are one word", pair[0], pair[1])
		}
	}
}

func TestEveryRunOfDigitsIsWholeTens(t *testing.T) {
	for r := range unicode.MaxRune {
		if unicode.IsDigit(r) && !unicode.IsDigit(r+1) && plainDigit(r) != '9' {
			t.Errorf("%U ends a run, and is read as %c", r, plainDigit(r))
		}
	}
}
