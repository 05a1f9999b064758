package record

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"endorsed/internal/lexicon"
	"endorsed/normalize"
)

// maxTerms bounds the memory that one record's text can claim.
const maxTerms = 20_000

var errNoObject = errors.New("the record is missing, too large or not a JSON object")

var readings = sync.Pool{New: func() any { return new(Reading) }}

// Facts works out the facts of a record or a tombstone. They may alias its body.
func (c *Collection) Facts(row Record) Facts {
	switch {
	case row.Deleted() && row.Body != "" && c.Outlasts != "":
		return Facts{Links: []Link{{c.Outlasts, row.Body}}}
	case row.Deleted():
		return Facts{}
	case !strings.HasPrefix(row.Body, "{"):
		return Facts{Violation: errNoObject}
	}
	r := readings.Get().(*Reading)
	defer readings.Put(r)
	r.Facts = Facts{Links: r.Links[:0], Tokens: r.Tokens[:0], collection: c, body: row.Body}
	r.Ref, r.Raw, r.packed, r.seen = row.Ref, row.Body, r.packed[:0], nil
	if err := c.read(r); err != nil {
		r.Violation = err
	}
	slices.SortStableFunc(r.Links, func(a, b Link) int { return cmp.Compare(a.Path, b.Path) })
	facts := r.Facts
	facts.Links = append([]Link(nil), r.Links...) // the next reading takes r's
	facts.Tokens = append([]Token(nil), r.Tokens...)
	return facts
}

func (c *Collection) read(r *Reading) error {
	r.written, _ = r.scanners[0].Scan(r.Raw)
	clean, flaws, unlisted := c.Schema.Inspect(r.written)
	if c.Subject != nil {
		subject, err := c.Subject(r.Raw)
		if err != nil {
			return errors.New(JoinViolations(err.Error(), flaws))
		}
		r.Add(Subject, subject)
	}
	if clean == "" {
		return errors.New(flaws)
	}
	r.clean, _ = r.scanners[1].Scan(clean)
	if at, ok := normalize.Time(r.clean.Get("createdAt").Str()); ok {
		r.CreatedAt = cmp.Or(at, 1) // zero would mean absent, and so now
	}
	c.readValues(r, flaws)
	c.survey(r)
	r.readSelfLabels()
	c.readText(r, unlisted)
	for _, path := range c.Relies {
		r.Each(string(path), func(target string) { r.Add(path, target) })
	}
	if c.Read != nil {
		c.Read(r)
	}
	return nil
}

// JoinViolations puts the reason why a record is hidden ahead of its other flaws. Either may be empty.
func JoinViolations(reason, others string) string {
	if others == "" || strings.Contains(others, reason) {
		return cmp.Or(others, reason)
	}
	return reason + lexicon.ViolationSeparator + others
}

func (c *Collection) survey(r *Reading) {
	r.prose = slices.Delete(r.prose, 0, len(r.prose))
	c.Schema.Survey(r.clean, func(leaf lexicon.Leaf) {
		r.addTokens(leaf)
		if leaf.IsLink() {
			r.Add(Path(leaf.Path), leaf.Text)
		} else if c.Search == nil && leaf.IsProse() {
			r.prose = append(r.prose, leaf.Text)
		}
	})
	for name := range r.clean.All {
		if c.Column(name) < 0 {
			r.Tokens = append(r.Tokens, TokenOf(Present, name))
		}
	}
}

func (c *Collection) readText(r *Reading, unlisted []lexicon.Unlisted) {
	for _, value := range unlisted {
		within := func(searched string) bool { return strings.HasPrefix(searched+".", value.Path+".") }
		if c.Search != nil && !slices.ContainsFunc(c.Search, within) {
			continue
		}
		value.Survey(func(leaf lexicon.Leaf) {
			if leaf.IsProse() {
				r.prose = append(r.prose, leaf.Text)
			}
		})
	}
	for _, path := range c.Search {
		r.Each(path, func(text string) { r.prose = append(r.prose, text) })
	}
	if !c.Typeahead {
		terms := normalize.Terms(r.prose...)
		r.Terms = terms[:min(len(terms), maxTerms)]
		return
	}
	words := normalize.Words(r.prose...)
	for _, word := range words[:min(len(words), maxTerms)] {
		r.Add(Word, word)
	}
}
