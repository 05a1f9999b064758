package lexicon

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"endorsed/internal/base/jsontree"
)

const (
	maxDepth = 32
	typeKey  = "$type"
)

var (
	errMissing    = errors.New("is missing")
	errTooDeep    = fmt.Errorf("is nested more than %d levels deep", maxDepth)
	errNotObject  = errors.New("is not an object")
	errNotArray   = errors.New("is not an array")
	errNotInteger = errors.New("is not an integer")
	errNotBoolean = errors.New("is not a boolean")
)

// Clean returns the JSON in body as compact JSON of type t, with properties in
// the order of their names. It drops unknown properties, and optional values and
// array items that are invalid; it cuts long text and arrays; of a repeated key
// it keeps the last. It fails if a required property is missing or invalid, with
// a short text that names the property and the rule. A built-in document may
// mark a property as lenient, and give it a fallback.
//
// Clean a record once: a second pass would refuse an unlisted member, and the
// strongRef with an empty cid that a bare AT-URI in a union becomes.
//
// The result shares no memory with body. Clean is safe for concurrent use.
func (t *Type) Clean(body string) (string, error) {
	c := cleaners.Get().(*cleaner)
	defer cleaners.Put(c)
	c.out = c.out[:0]
	v, _ := c.scanner.Scan(body)
	if err := c.value(t, v, 1); err != nil {
		return "", propertyError{cause: err}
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
}

func (c *cleaner) value(t *Type, v jsontree.Value, depth int) error {
	switch {
	case v.IsNull():
		return errMissing
	case depth > maxDepth && (v.IsObject() || v.IsArray() || t.Kind == Union):
		return errTooDeep
	}
	switch t.Kind {
	case String, Unresolved:
		return c.text(t, v)
	case Integer:
		return c.integer(v)
	case Boolean:
		if !v.IsBool() {
			return errNotBoolean
		}
		c.out = strconv.AppendBool(c.out, v.Result().Bool())
		return nil
	case Bytes:
		return c.bytes(v)
	case CIDLink:
		return c.link(v)
	case Blob:
		return c.blob(v)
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

func (c *cleaner) integer(v jsontree.Value) error {
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	if err != nil {
		return errNotInteger
	}
	c.out = strconv.AppendInt(c.out, n, 10)
	return nil
}

func (c *cleaner) array(t *Type, v jsontree.Value, depth int) error {
	if !v.IsArray() {
		return errNotArray
	}
	if c.probing {
		return nil
	}
	c.write("[")
	kept := 0
	for _, item := range v.All {
		mark := len(c.out)
		c.separate()
		err := c.item(t, item, depth+1)
		if err != nil {
			c.out = c.out[:mark]
			continue
		}
		kept++
		if kept == t.MaxLength {
			break
		}
	}
	c.write("]")
	return nil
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
	base := len(c.found)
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
	for i := range t.Fields {
		field, value := &t.Fields[i], c.found[base+i]
		if field.Type.Allowlist && value.Raw != "" && !value.IsArray() {
			value = jsontree.Value{Raw: "[]"}
		}
		if !field.Required && (c.probing || value.IsNull()) {
			continue
		}
		mark := len(c.out)
		c.key(field.Name)
		err := c.property(field, value, depth+1)
		if err != nil {
			if field.Required {
				return propertyError{field.Name, err}
			}
			c.out = c.out[:mark]
		}
	}
	c.write("}")
	return nil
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
