package lexicon

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// constraints are what a lexicon asks of a value, beyond its type and format.
type constraints struct {
	// Enum has the text of each value that a scalar may have, or is nil. A const is an enum of one.
	Enum []string
	limits
}

// limits are the constraints that say how much, rather than what.
type limits struct {
	// Size is an integer's value, the items of an array, or the bytes of anything else.
	Size      span
	Graphemes span
	Accept    []string // a blob's media types, in which * stands for anything
}

// A span has the bounds of a number. Either may be nil.
type span struct{ Min, Max *bound }

// A bound is also the error of breaking it.
type bound struct {
	Keyword string
	Limit   int64
}

func (b *bound) Error() string { return fmt.Sprintf("breaks the %s of %d", b.Keyword, b.Limit) }

func (s span) check(n int64) error {
	switch {
	case s.Min != nil && n < s.Min.Limit:
		return s.Min
	case s.Max != nil && n > s.Max.Limit:
		return s.Max
	}
	return nil
}

func (c *constraints) checkEnum(text string) error {
	if c.Enum == nil || slices.Contains(c.Enum, text) {
		return nil
	}
	return brokenRule(func() string { return "must be " + strings.Join(c.Enum, " or ") })
}

// checkGraphemes counts only if it must, since most text has fewer bytes or characters than it may have graphemes.
func (l *limits) checkGraphemes(text string) error {
	fewest, most := l.Graphemes.Min, l.Graphemes.Max
	if fewest == nil && (most == nil || int64(len(text)) <= most.Limit || int64(utf8.RuneCountInString(text)) <= most.Limit) {
		return nil
	}
	count := int64(0)
	for each := graphemes.FromString(text); each.Next(); {
		count++
	}
	return l.Graphemes.check(count)
}

func (l *limits) checkAccept(mimeType string) error {
	essence, _, _ := strings.Cut(mimeType, ";")
	accepts := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(strings.TrimSpace(essence)))
		return matched || pattern == mimeType
	}
	if l.Accept == nil || slices.ContainsFunc(l.Accept, accepts) {
		return nil
	}
	return brokenRule(func() string { return "must have the media type " + strings.Join(l.Accept, " or ") })
}
