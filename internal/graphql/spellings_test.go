package graphql_test

import "testing"

func TestArabicIsFoundWhateverTheKeyboard(t *testing.T) {
	r := start(t)
	const name = "عل\u064a \u0643ريم"
	r.activity(ana, "a", name+" ٢٠٢٦")
	r.put(ana, profiles, "self", `"displayName":%q`, name)
	for _, typed := range []struct{ words, start string }{
		{"عل\u0649", "عل\u0649 \u0643ر"},
		{"\u0643ر\u0640\u0640يم", "\u0643\u0640ر"},
		{"\u06a9ر\u06ccم 2026", "\u06a9ر\u06cc"},
	} {
		r.ask(`query($words: String, $start: String) {
			claims: orgHypercertsClaimActivity(search: $words) { totalCount }
			people: appCertifiedActorProfile(search: $start) { totalCount }
		}`, vars{"words": typed.words, "start": typed.start}).has("[claims.totalCount,people.totalCount]", `[1,1]`)
	}
}
