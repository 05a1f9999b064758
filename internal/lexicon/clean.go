package lexicon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"endorsed/internal/base/jsontree"
)

const (
	maxDepth = 32
	typeKey  = "$type"
)

// maxCleaned is twice the largest body. Only an array of very many tiny items can grow so, as from {} to its defaults.
const maxCleaned = 2 << 20

var (
	errMissing   = errors.New("is missing")
	errTooDeep   = fmt.Errorf("is nested more than %d levels deep", maxDepth)
	errNotObject = errors.New("is not an object")
	errNotArray  = errors.New("is not an array")
	errSwollen   = fmt.Errorf("takes the record past %d MiB, once its items have their defaults and types", maxCleaned>>20)
)

// Clean returns the JSON in body as compact JSON of type t, with properties in
// the order of their names. It drops unknown properties, and optional values and
// array items that are invalid; it gives an absent property its default; of a
// repeated key it keeps the last. It fails if a required property is missing or
// invalid. A built-in document may mark a property as lenient, and give it a fallback.
//
// Clean a record once: a second pass would refuse an unlisted member, and the
// strongRef with an empty cid that a bare AT-URI in a union becomes.
//
// The result shares no memory with body. Clean is safe for concurrent use.
func (t *Type) Clean(body string) (string, error) {
	c := newCleaner(report{closed: true})
	defer cleaners.Put(c)
	v, _ := c.scanner.Scan(body)
	return c.whole(t, v)
}

// Inspect is Clean that also names each invalid property and the rule that it breaks,
// in a text of bounded size. The JSON is empty where Clean would fail.
func (t *Type) Inspect(body jsontree.Value) (clean, flaws string, unlisted []Unlisted) {
	c := newCleaner(report{})
	defer cleaners.Put(c)
	clean, _ = c.whole(t, body)
	unlisted, c.passed = c.passed, nil
	return clean, string(c.report.text), unlisted
}

// Clean returns what Type.Clean makes of a record's property, given its value as written. That is "" if it is left out.
func (f *Field) Clean(written string) string {
	c := newCleaner(report{closed: true})
	defer cleaners.Put(c)
	v, _ := c.scanner.Scan(cmp.Or(written, f.Type.defaultJSON))
	c.write("{")
	if err := c.property(f, v, 2); err != nil {
		return ""
	}
	return string(c.out[len(`{"":`)+len(f.Name):])
}

func newCleaner(into report) *cleaner {
	c := cleaners.Get().(*cleaner)
	c.out, c.report = c.out[:0], into
	return c
}

func (c *cleaner) whole(t *Type, v jsontree.Value) (string, error) {
	if err := c.value(t, v, 1); err != nil {
		c.note("the record", err)
		return "", err
	}
	return string(c.out), nil
}

var cleaners = sync.Pool{New: func() any { return new(cleaner) }}

// A cleaner writes cleaned values to out. When a method fails, its caller
// removes what it wrote.
type cleaner struct {
	out     []byte
	scanner jsontree.Scanner
	// found is a stack with the value of each field of each open object.
	found []jsontree.Value
	// probing limits the work to what tells the members of a union apart.
	probing bool

	// path has a dot and a name for each open property, and within is the innermost open member of a union.
	path   []byte
	within *Type
	report report
	// passed has what Inspect has passed over.
	passed []Unlisted
}

func (c *cleaner) value(t *Type, v jsontree.Value, depth int) error {
	switch {
	case v.IsNull():
		return errMissing
	case depth > maxDepth && (v.IsObject() || v.IsArray() || t.Kind == Union):
		return errTooDeep
	}
	switch t.Kind {
	case String:
		return c.text(t, v)
	case Integer:
		return c.integer(t, v)
	case Boolean:
		return c.boolean(t, v)
	case Bytes:
		return c.bytes(t, v)
	case CIDLink:
		return c.link(v)
	case Blob:
		return c.blob(t, v)
	case Array:
		return c.array(t, v, depth)
	case Object:
		return c.object(t, v, depth, false)
	case Union:
		return c.union(t, v, depth)
	default:
		return c.unknown(v.Result(), depth)
	}
}

func (c *cleaner) array(t *Type, v jsontree.Value, depth int) error {
	if !v.IsArray() {
		return errNotArray
	}
	if c.probing {
		return nil
	}
	c.write("[")
	written, passed := int64(0), len(c.passed)
	for _, item := range v.All {
		written++
		mark := len(c.out)
		c.separate()
		if err := c.item(t, item, depth+1); err != nil {
			c.note("an item of property", err)
			c.out = c.out[:mark]
		}
		if len(c.out) > maxCleaned {
			return c.unlessFailed(passed, errSwollen)
		}
	}
	c.write("]")
	return c.unlessFailed(passed, t.Size.check(written))
}

func (c *cleaner) item(array *Type, v jsontree.Value, depth int) error {
	if array.Allowlist && array.Items.Kind == Object && v.IsString() {
		return c.bareString(v, array.Items)
	}
	return c.value(array.Items, v, depth)
}

// object writes t's ID as the first property if tagged.
func (c *cleaner) object(t *Type, v jsontree.Value, depth int, tagged bool) error {
	if !v.IsObject() {
		return errNotObject
	}
	base, passed := len(c.found), len(c.passed)
	c.found = append(c.found, make([]jsontree.Value, len(t.Fields))...)
	defer func() { c.found = slices.Delete(c.found, base, len(c.found)) }()
	for name, value := range v.All {
		for i := range t.Fields {
			if t.Fields[i].Name == name {
				c.found[base+i] = value
				break
			}
		}
	}

	c.open(t, tagged)
	var spoiled error
	for i := range t.Fields {
		field, value := &t.Fields[i], c.found[base+i]
		if value.Raw == "" && !c.probing { // a default says nothing of which member was meant
			value.Raw = field.Type.defaultJSON
		}
		absent := value.Raw == "" || value.IsNull() && !field.Type.Allowlist
		if !field.Required && (c.probing || absent) {
			continue
		}
		switch err := c.property(field, value, depth+1); {
		case err == nil || !field.Required:
		case c.probing:
			return err
		default:
			spoiled = errSpoiled
		}
	}
	c.write("}")
	return c.unlessFailed(passed, spoiled)
}

// property writes a field's name and value, or nothing.
func (c *cleaner) property(field *Field, v jsontree.Value, depth int) error {
	start, parent := len(c.out), len(c.path)
	c.path = append(append(c.path, '.'), field.Name...)
	c.key(field.Name)
	mark := len(c.out)
	err := c.value(field.Type, v, depth)
	if err != nil {
		c.out = c.out[:mark]
		err = c.salvage(field, v, err)
	}
	if err != nil {
		c.out = c.out[:start]
	}
	c.path = c.path[:parent]
	return err
}

func (c *cleaner) write(json string) { c.out = append(c.out, json...) }

func (c *cleaner) open(t *Type, tagged bool) {
	c.write("{")
	if tagged {
		c.key(typeKey)
		c.name(t.ID)
	}
}

func (c *cleaner) key(name string) {
	c.separate()
	c.name(name)
	c.write(":")
}

// name writes a name from a document, where none needs escaping.
func (c *cleaner) name(name string) { c.out = append(append(append(c.out, '"'), name...), '"') }

// separate writes a comma unless an object or array has just opened.
func (c *cleaner) separate() {
	if last := c.out[len(c.out)-1]; last != '{' && last != '[' {
		c.write(",")
	}
}
