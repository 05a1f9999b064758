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

// A noMemberError has the members that a value without a $type does not fit.
type noMemberError []*Type

func (e noMemberError) Error() string { return "fits no member of its union: " + joinIDs(e) }

// An unlistedError has a $type that a union has no place for.
type unlistedError struct {
	id    string
	union *Type
}

func (e unlistedError) Error() string {
	return fmt.Sprintf("has the unlisted $type %q, and its union takes only %s", clip(e.id, maxQuote), joinIDs(e.union.Members))
}

// An unresolvedError has the reference that no document answers.
type unresolvedError struct{ to *Type }

func (e unresolvedError) Error() string {
	return "refers to " + e.to.ID + ", which is not among the lexicons"
}

// A formatError has the type whose format a string lacks.
type formatError struct{ of *Type }

func (e formatError) Error() string { return "is not a valid " + e.of.Format }

// A lengthError has the type whose limit a string of some bytes is over.
type lengthError struct {
	of    *Type
	bytes int
}

func (e lengthError) Error() string {
	if e.of.MaxLength != 0 && e.bytes > e.of.MaxLength {
		return fmt.Sprintf("is longer than %d bytes", e.of.MaxLength)
	}
	return fmt.Sprintf("is longer than %d graphemes", e.of.MaxGraphemes)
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
