package changes

import "testing"

func FuzzParsePlace(f *testing.F) {
	for _, seed := range []string{"0-0", "4901-77.5", "1-2.0", "1-2.", "-1-2", "1", "9223372036854775808-1", "1-2.99999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		place, err := ParsePlace(text)
		if err != nil {
			return
		}
		if again, err := ParsePlace(place.String()); err != nil || again != place || place.events < 0 {
			t.Fatalf("%q gave %v, which gave %v, %v", text, place, again, err)
		}
	})
}
