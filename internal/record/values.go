package record

import (
	"encoding/binary"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/jsontree"
)

// Values packs a record's columns into one string. A column is a top-level property once it is cleaned,
// or a derived value. Short scalars are here in full, so that a scan reads no body. Of most other values
// there is only the offset in the body, so that little is kept twice.
//
// Each cell is a varint of its size and its form, and then its text or a varint of its offset.
type Values string

// The forms of a cell.
const (
	absent    = iota
	inline    // the text follows
	verbatim  // the body has the very text
	rewritten // the body has the JSON that it is made from
	formBits  = 2
)

// longestInline has room for a time, a name or a title.
const longestInline = 64

// A Body gives so many bytes of a record's JSON from an offset.
type Body func(from, size int) string

// Value returns a column: the text of a string, and any other value as JSON.
func (c *Collection) Value(values Values, column int, body Body) (text string, present bool) {
	form, size, rest := values.cell(column)
	if form == absent || form == inline {
		return string(rest[:size]), form == inline
	}
	from, _ := rest.uvarint()
	text = body(from, size)
	switch nested := column - len(c.columns); {
	case form == verbatim:
	case nested < 0:
		text = gjson.Parse(text).Str
	default:
		text = c.nested[nested].Clean(text)
	}
	return text, true
}

// cell returns the form and size of a column's cell, and all that follows those.
func (v Values) cell(column int) (form, size int, rest Values) {
	for ; column >= 0 && v != ""; column-- {
		header, rest := v.uvarint()
		form, size = header&(1<<formBits-1), header>>formBits
		switch {
		case column == 0:
			return form, size, rest
		case form >= verbatim:
			_, v = rest.uvarint()
		default:
			v = rest[size:]
		}
	}
	return absent, 0, ""
}

func (v Values) uvarint() (n int, rest Values) {
	if v[0] < 0x80 {
		return int(v[0]), v[1:]
	}
	wide, width := binary.Uvarint([]byte(v[:min(len(v), binary.MaxVarintLen32)]))
	return int(wide), v[width:]
}

// Short returns a column if it needs no body, as all derived ones and most short texts do not.
func (v Values) Short(column int) (text string, ok bool) {
	if form, size, rest := v.cell(column); form == inline {
		return string(rest[:size]), true
	}
	return "", false
}

// Violations names the invalid values that a record does without. It follows the last column, if there are any.
func (c *Collection) Violations(values Values) string {
	violations, _ := values.Short(len(c.columns) + len(c.nested))
	return violations
}

func (c *Collection) readValues(r *Reading, violations string) {
	for _, name := range c.columns[:len(c.columns)-len(c.Derived)] {
		r.addScalar(name)
	}
	for _, derived := range c.Derived {
		text := derived.Read(r)
		r.addText(text, text != "")
	}
	for _, field := range c.nested {
		r.addNested(field.Name)
	}
	if violations != "" {
		r.addText(violations, true)
	}
	r.Values = Values(r.packed)
}

func (r *Reading) addScalar(name string) {
	value := r.clean.Get(name)
	if !value.IsString() {
		r.addText(value.Raw, !value.IsNull())
		return
	}
	text := value.Str()
	var written jsontree.Value
	if len(text) > longestInline {
		written = r.written.Get(name)
	}
	switch {
	case !written.IsString() || written.Str() != text:
		r.addText(text, true)
	case strings.Contains(written.Raw, `\`) || len(written.Raw) != len(text)+len(`""`):
		r.addOffset(rewritten, written.Start(r.Raw), len(written.Raw))
	default:
		r.addOffset(verbatim, written.Start(r.Raw)+len(`"`), len(text))
	}
}

func (r *Reading) addNested(name string) {
	switch clean, written := r.clean.Get(name), r.written.Get(name); {
	case clean.Raw == "":
		r.addText("", false)
	case clean.Raw == written.Raw:
		r.addOffset(verbatim, written.Start(r.Raw), len(written.Raw))
	case len(written.Raw) > 2*len(clean.Raw): // a query is charged for what it gets, and not for padding
		r.addText(clean.Raw, true)
	default:
		r.addOffset(rewritten, written.Start(r.Raw), len(written.Raw))
	}
}

func (r *Reading) addText(text string, present bool) {
	if !present {
		r.packed = append(r.packed, absent)
		return
	}
	r.packed = append(binary.AppendUvarint(r.packed, uint64(len(text)<<formBits|inline)), text...)
}

func (r *Reading) addOffset(form, from, size int) {
	r.packed = binary.AppendUvarint(binary.AppendUvarint(r.packed, uint64(size<<formBits|form)), uint64(from))
}

// AsWritten returns a body as compact JSON. One that is not quite JSON, as an
// edited export may have it, can only be given cleaned, or else as null.
func (c *Collection) AsWritten(body string) string {
	written, err := jsontext.AppendFormat(nil, body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		return string(written)
	}
	if clean, err := c.Schema.Clean(body); err == nil {
		return clean
	}
	return "null"
}
