package seq_test

import (
	"iter"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/app/seq"
)

func TestAJoinReadsOnlyAsFarAsItIsAsked(t *testing.T) {
	var read, got []string
	words := seq.Each([]string{"a fern", "a moss", "a reed"}, func(text string) iter.Seq[string] {
		read = append(read, text)
		return strings.FieldsSeq(text)
	})
	for word := range seq.Map(seq.Filter(words, func(word string) bool { return word != "a" }), strings.ToUpper) {
		got = append(got, word)
		if len(got) == 2 {
			break
		}
	}
	if !slices.Equal(got, []string{"FERN", "MOSS"}) || len(read) != 2 {
		t.Errorf("got %q from %q", got, read)
	}
}
