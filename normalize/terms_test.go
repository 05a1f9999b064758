package normalize

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

func termsOf(words string) (terms []Term) {
	for word := range strings.FieldsSeq(words) {
		terms = append(terms, termOf(word))
	}
	return terms
}

func TestTerms(t *testing.T) {
	for text, want := range map[string]string{
		"The trees, and the TREE's planting": "tree plant",
		"Café\nnaïve\tAÇAÍ":                  "cafe naiv acai",
		"well-known __bold__ (3.14) v2 🌳 …":  "well known bold 3.14 v2",
		"it’s of the":                        "",
		"Go言語 tools":                         "go 言 語 言語 tool",
		strings.Repeat("ж", 100):             strings.Repeat("ж", 32),
	} {
		for range 2 { // the second time from the cache
			if !slices.Equal(Terms(text), termsOf(want)) {
				t.Errorf("%q gives %q; want %q", text, analyze(text), want)
			}
		}
	}
	if got := Terms("river", "", "bank rivers"); !slices.Equal(got, termsOf("river bank")) {
		t.Errorf("across fields: %v", got)
	}
}

func TestRepeatsAreDroppedFromALongText(t *testing.T) {
	var words []string
	for i := range 3 * usualWords {
		words = append(words, fmt.Sprint("w", i))
	}
	text := strings.Join(words, " ")
	if !slices.Equal(Words(text, text), words) || !slices.Equal(Terms(text, text), termsOf(text)) {
		t.Errorf("%d words came as %d words and %d terms", len(words), len(Words(text, text)), len(Terms(text, text)))
	}
}

func TestTermsAreTheSameInEveryProcess(t *testing.T) {
	const tree = 0xdc9c5edb8b2d479e // printf tree | sha256sum
	if got := Terms("Trees"); !slices.Equal(got, []Term{tree}) {
		t.Errorf("got %x; stored terms would no longer match", got)
	}
}

func TestSearch(t *testing.T) {
	for _, c := range []struct {
		text, query string
		match       bool
	}{
		{"Restoring the mangroves", "mangrove restoration", true},
		{"Restoring the mangroves", "mangrove reef", false},
		{"Restoring the mangroves", "mang", false},
		{"jalapen\u0303o", "JALAPEÑO", true},
		{"Straße Łódź Tromsø İzmir Işık", "strasse lodz tromso izmir isik", true},
		{"Οδός", "ΟΔΟΣ", true},
		{"Ёлка", "елка", true},
		{"ﬁsh ＷＡＴＥＲ 𝐁𝐨𝐥𝐝", "fish water bold", true},
		{"Acme™ co\u00adoperative", "acme cooperative", true},
		{"farmer’s", "farmers", true},
		{"Forêts de Côte d’Ivoire et de l'océan", "ivoire ocean", true},
		{"O'Brien's farm", "o’brien", true},
		{"Phase:planting soil_carbon", "carbon plant", true},
		{"soil carbon", "soil_carbon", true},
		{"مَدْرَسَة שָׁלוֹם", "مدرسة שלום", true},
		{"काम", "कम", false},
		{"東京都の森林再生プロジェクト", "森林", true},
		{"東京都の森林再生プロジェクト", "森", true},
		{"東京都の森林再生プロジェクト", "ﾌﾟﾛｼﾞｪｸﾄ 東京", true},
		{"東京都の森林再生プロジェクト", "林森", false},
		{"森。林", "森林", false},
		{"ガス", "カス", false},
		{"โครงการปลูกป่าชายเลน", "ป่า", true},
		{"โครงการปลูกป่าชายเลน", "ปลา", false},
		{"서울에서 나무를", "서울 나무", true},
		{"river", "river" + strings.Repeat(" ", 494) + "émber", true},
		{"river", "river" + strings.Repeat(" ", 494) + "ember", false},
	} {
		terms, wanted := Terms(c.text), QueryTerms(c.query)
		match := !slices.ContainsFunc(wanted, func(term Term) bool { return !slices.Contains(terms, term) })
		if match != c.match || len(wanted) == 0 {
			t.Errorf("%q in %q: match is %t (%q in %q)", c.query, c.text, match, analyze(c.query), analyze(c.text))
		}
	}
}

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"@Alice-B.example.com":     "alice b example com",
		"The Running Zoë, the 2nd": "the running zoe 2nd",
		"O’Brien_x":                "o brien x",
		"山田 Taro":                  "山 田 山田 taro",
		"🌳 ...":                    "",
		strings.Repeat("a", 100):   strings.Repeat("a", 64),
	} {
		if got := strings.Join(Words(text), " "); got != want {
			t.Errorf("Words(%q) = %q; want %q", text, got, want)
		}
	}
}

func TestTermsWhileSlotsAreContested(t *testing.T) {
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for i := range 80_000 {
				word := fmt.Sprint("w", i)
				if got := Terms(word); len(got) != 1 || got[0] != termOf(word) {
					t.Errorf("Terms(%q) = %v", word, got)
				}
			}
		})
	}
	group.Wait()
}

func FuzzTerms(f *testing.F) {
	for _, seed := range []string{"The café's trees", "東京タワー ป่า 서울", "a\xff\u0301 _'s", "ﷺ"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, word := range slices.Concat(analyze(text), Words(text)) {
			if word == "" || len(word) > maxWordBytes || !utf8.ValidString(word) {
				t.Fatalf("bad word %q", word)
			}
		}
		if once, twice := Terms(text), Terms(text+" "+text); !slices.Equal(once, twice) {
			t.Errorf("%v, but %v when repeated", once, twice)
		}
	})
}

func BenchmarkTerms(b *testing.B) {
	b.Run("usual", func(b *testing.B) { benchmarkTerms(b, 1.5, 8) })
	b.Run("many rare words", func(b *testing.B) { benchmarkTerms(b, 1.1, 2) })
}

// benchmarkTerms reads 600-byte texts drawn by Zipf's law from 20,000 words.
func benchmarkTerms(b *testing.B, exponent, offset float64) {
	syllables := strings.Fields("ba ce di fo gu ha ke li mo nu pa re si to vu wa ye zi lo ing")
	ranks := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), exponent, offset, 20_000)
	texts := make([]string, 5000)
	for i := range texts {
		for len(texts[i]) < 600 {
			for rank := ranks.Uint64() + 20; rank > 0; rank /= 20 {
				texts[i] += syllables[rank%20]
			}
			texts[i] += " "
		}
	}
	for i := 0; b.Loop(); i++ {
		Terms(texts[i%len(texts)])
	}
}

func BenchmarkWords(b *testing.B) {
	for b.Loop() {
		Words("Zoë Example", "zoe.example.com", "Plants mangroves and maps reefs with the coastal cooperative.")
	}
}
