package lexicon

import (
	"errors"
	"fmt"
	"strings"
)

// The index keeps the text of a record's flaws, hence these limits in bytes.
const (
	maxFlaws = 4096
	maxFlaw  = 400
	maxPath  = 160
	maxQuote = 80
)

// ViolationSeparator stands between the flaws of one record.
const ViolationSeparator = "; "

// errSpoiled is the error of an object whose required properties have flaws, which are noted already.
var errSpoiled = errors.New("lacks a valid value for a required property")

// A report words the flaws of a record: the first at each path, so that a long array crowds out nothing.
type report struct {
	text  []byte
	named map[string]bool // by path
	// closed says that no more is noted, because the report is full or nobody will read it.
	closed bool
}

// note adds the error of the property, or the item, that the cleaner is at.
func (c *cleaner) note(what string, err error) {
	r := &c.report
	if r.closed || c.probing || errors.Is(err, errSpoiled) || r.named[string(c.path)] {
		return
	}
	flaw := "the record " + err.Error()
	if len(c.path) > 0 {
		flaw = fmt.Sprintf("%s %q %s", what, clip(string(c.path[1:]), maxPath), clip(err.Error(), maxFlaw))
	}
	if c.within != nil {
		flaw += " (in union member " + c.within.ID + ")"
	}
	const more = "and more"
	if len(r.text)+len(flaw)+2*len(ViolationSeparator)+len(more) > maxFlaws {
		flaw, r.closed = more, true
	}
	if r.named == nil {
		r.named = map[string]bool{}
	} else {
		r.text = append(r.text, ViolationSeparator...)
	}
	r.text, r.named[string(c.path)] = append(r.text, flaw...), true
}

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
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}
