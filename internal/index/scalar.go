package index

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"endorsed/internal/lexicon"
	"endorsed/normalize"
)

// A scalar is something that entries can be compared and sorted by.
type scalar struct {
	read func(Entry) (text string, present bool)
	// number parses an integer or a datetime; it is nil for text and booleans.
	number func(text string) (int64, bool)
	// joined values come from another record, and match nothing while it is missing.
	joined bool
}

func parseInteger(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}

func (l *layout) scalar(name string) (scalar, bool) {
	switch name {
	case "uri":
		return scalar{read: func(e Entry) (string, bool) { return e.URI(), true }}, true
	case "did":
		return scalar{read: func(e Entry) (string, bool) { return e.did(), true }}, true
	}
	return l.column(pathOfField(name))
}

// column returns a top-level scalar.
func (l *layout) column(name string) (scalar, bool) {
	column := l.collection.Column(name)
	i := slices.IndexFunc(l.collection.Schema.Fields, func(f lexicon.Field) bool { return f.Name == name })
	if column < 0 || i < 0 {
		return scalar{}, false
	}
	s := scalar{read: func(e Entry) (string, bool) { return e.Value(column) }}
	if kind := l.collection.Schema.Fields[i].Type; kind.Kind == lexicon.Integer {
		s.number = parseInteger
	} else if kind.Format == "datetime" {
		s.number = normalize.Time
	}
	return s, true
}

func (s scalar) test(op Op, values []string) (func(Entry) bool, error) {
	if len(values) != 1 && op != In && op != InFold {
		return nil, fmt.Errorf("%s takes one value", op)
	}
	if op == IsNull {
		return func(e Entry) bool {
			_, present := s.read(e)
			return present != (values[0] == "true") && (present || !s.joined)
		}, nil
	}
	match, err := matchText(op, values)
	if s.number != nil {
		match, err = s.matchNumber(op, values)
	}
	return func(e Entry) bool {
		if text, present := s.read(e); present {
			return match(text)
		}
		return op == NotEqual && !s.joined
	}, err
}

func matchText(op Op, values []string) (func(string) bool, error) {
	switch op {
	case Equal, In, NotEqual:
		set := setOf(values, func(text string) string { return text })
		return func(text string) bool { return set[text] != (op == NotEqual) }, nil
	case EqualFold, InFold:
		set := setOf(values, lowerASCII)
		return func(text string) bool { return set[lowerASCII(text)] }, nil
	case StartsWith:
		prefix, lower := []byte(strings.ToLower(values[0])), lowerer()
		enough := utf8.UTFMax * len(prefix)
		return func(text string) bool { return bytes.HasPrefix(lower(text[:min(len(text), enough)]), prefix) }, nil
	case Contains:
		part, lower := []byte(strings.ToLower(values[0])), lowerer()
		return func(text string) bool { return bytes.Contains(lower(text), part) }, nil
	}
	return nil, fmt.Errorf("%s does not apply to text", op)
}

// orderings has the results of cmp.Compare that satisfy each operator.
var orderings = map[Op][]int{NotEqual: {-1, +1}, Greater: {+1}, AtLeast: {0, +1}, Less: {-1}, AtMost: {-1, 0}}

func (s scalar) matchNumber(op Op, values []string) (func(string) bool, error) {
	set, bound := map[int64]bool{}, int64(0)
	for _, value := range values {
		var ok bool
		bound, ok = s.number(value)
		if !ok {
			return nil, fmt.Errorf("%.60q is not a value of its type", value)
		}
		set[bound] = true
	}
	accepted := orderings[op]
	if accepted == nil && op != Equal && op != In {
		return nil, fmt.Errorf("%s does not apply to numbers and times", op)
	}
	return func(text string) bool {
		n, _ := s.number(text)
		if accepted == nil {
			return set[n]
		}
		return slices.Contains(accepted, cmp.Compare(n, bound))
	}, nil
}

func setOf(values []string, key func(string) string) map[string]bool {
	set := make(map[string]bool, len(values))
	for _, value := range values {
		set[key(value)] = true
	}
	return set
}
