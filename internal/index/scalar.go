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
}

func isTime(t *lexicon.Type) bool { return t.Format == "datetime" }

func numberOf(t *lexicon.Type) func(text string) (int64, bool) {
	switch {
	case t.Kind == lexicon.Integer:
		return parseInteger
	case isTime(t):
		return normalize.Time
	}
	return nil
}

func parseInteger(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}

func (l *layout) scalar(name string) (scalar, bool) {
	switch name {
	case "uri":
		return scalar{read: func(e Entry) (string, bool) { return e.URI(), true }}, true
	case Author:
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
	return scalar{func(e Entry) (string, bool) { return e.Value(column) }, numberOf(l.collection.Schema.Fields[i].Type)}, true
}

// comparison compiles an operator for a value that may be absent, at any depth. number is as for a scalar.
func (r *run) comparison(number func(string) (int64, bool), c Condition) (func(text string, present bool) bool, error) {
	var match func(string) bool
	var err error
	switch {
	case c.Op == LinkedFrom:
		var from *linker
		from, err = r.linker(c.Links)
		match = from.pointsAt
	case len(c.Values) != 1 && c.Op != In && c.Op != InFold:
		err = fmt.Errorf("%s takes one value", c.Op)
	case c.Op == IsNull:
		return func(_ string, present bool) bool { return present != (c.Values[0] == "true") }, nil
	case number != nil:
		match, err = matchNumber(number, c.Op, c.Values)
	default:
		match, err = matchText(c.Op, c.Values)
	}
	absent := c.Op == NotEqual
	return func(text string, present bool) bool { return present && match(text) || !present && absent }, err
}

func matchText(op Op, values []string) (func(string) bool, error) {
	switch op {
	case Equal, In, NotEqual:
		set := setOf(values, normalize.URL)
		return func(text string) bool { return set[normalize.URL(text)] != (op == NotEqual) }, nil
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

func errIllTyped(value string) error { return fmt.Errorf("%.60q is not a value of its type", value) }

func matchNumber(number func(string) (int64, bool), op Op, values []string) (func(string) bool, error) {
	set, bound := map[int64]bool{}, int64(0)
	for _, value := range values {
		var ok bool
		bound, ok = number(value)
		if !ok {
			return nil, errIllTyped(value)
		}
		set[bound] = true
	}
	accepted := orderings[op]
	if accepted == nil && op != Equal && op != In {
		return nil, fmt.Errorf("%s does not apply to numbers and times", op)
	}
	return func(text string) bool {
		n, _ := number(text)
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
