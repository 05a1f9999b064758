package lexicon

import (
	"errors"
	"fmt"
	"strings"
)

// Most errors are about optional values and are never read, so each leaves its
// text to Error. The index keeps that text in memory, hence these limits in bytes.
const (
	maxFlaw  = 400
	maxPath  = 160
	maxQuote = 80
)

// A propertyError says which required property spoiled an object. Without a name
// it stands for the record.
type propertyError struct {
	name  string
	cause error
}

func (e propertyError) Unwrap() error { return e.cause }

// Error joins the causes into one path, the rule at its end, and the innermost member.
func (e propertyError) Error() string {
	var path, member, rule string
	for err := error(e); err != nil; err = errors.Unwrap(err) {
		switch step := err.(type) { //nolint:errorlint // the loop unwraps
		case propertyError:
			path = strings.TrimPrefix(path+"."+step.name, ".")
		case memberError:
			member = " (in union member " + step.member.ID + ")"
		default:
			rule = step.Error()
		}
	}
	if path == "" {
		return clip("the record "+rule, maxFlaw)
	}
	return clip(fmt.Sprintf("property %q %s%s", clip(path, maxPath), rule, member), maxFlaw)
}

// A memberError says which member of a union a value was read as.
type memberError struct {
	member *Type
	cause  error
}

func (e memberError) Unwrap() error { return e.cause }

func (e memberError) Error() string { return e.member.ID + ": " + e.cause.Error() }

// A brokenRule is an error that words itself only if it is read.
type brokenRule func() string

func (e brokenRule) Error() string { return e() }

func noMember(members []*Type) error {
	return brokenRule(func() string { return "fits no member of its union: " + joinIDs(members) })
}

func joinIDs(types []*Type) string {
	ids := make([]string, len(types))
	for i, t := range types {
		ids[i] = t.ID
	}
	return strings.Join(ids, ", ")
}

// clip cuts text to at most limit bytes, and shows that it did.
func clip(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	return shorten(text, limit-len(mark), 0) + mark
}
