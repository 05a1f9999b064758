package changes

import "testing"

func FuzzParseCursor(f *testing.F) {
	for _, seed := range []string{"0-0", "4901-77.5", "1-2.0", "1-2.", "-1-2", "1", "9223372036854775808-1", "1-2.99999999999", "1-2~0~", "1-2.3~1~YXQ6Ly9kaWQ6d2ViOmEuZXhhbXBsZS9hLmIuYy8x", "1-2~9~", "1-2~"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cursor, err := ParseCursor(text)
		if err != nil {
			return
		}
		if again, err := ParseCursor(cursor.String()); err != nil || again != cursor || cursor.steps < 0 {
			t.Fatalf("%q gave %v, which gave %v, %v", text, cursor, again, err)
		}
	})
}
