package lexicon

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	maxDepth = 32
	typeKey  = "$type"
)

var (
	errMissing    = errors.New("is missing")
	errTooDeep    = fmt.Errorf("is nested more than %d levels deep", maxDepth)
	errNotObject  = errors.New("is not an object")
	errNotJSON    = errors.New("is not JSON")
	errNotArray   = errors.New("is not an array")
	errNotInteger = errors.New("is not an integer")
	errNotBoolean = errors.New("is not a boolean")
)

// A propertyError says which required property spoiled an object.
type propertyError struct {
	name  string
	cause error
}

func (e propertyError) Error() string { return fmt.Sprintf("property %q %v", e.name, e.cause) }

// Clean returns the JSON in body as compact JSON of type t, with properties in
// the order of their names. It drops unknown properties, and optional values and
// array items that are invalid; it cuts long text and arrays; of a repeated key
// it keeps the last. It fails if a required property is missing or invalid.
//
// Clean a record once: a bare AT-URI in a union becomes a strongRef with an empty
// cid, which a second pass would refuse.
//
// The result shares no memory with body. Clean is safe for concurrent use.
func (t *Type) Clean(body string) (string, error) {
	c := cleaners.Get().(*cleaner)
	defer cleaners.Put(c)
	c.out = c.out[:0]
	if err := c.value(t, gjson.Parse(body), 1); err != nil {
		return "", fmt.Errorf("record %w", err)
	}
	return string(c.out), nil
}

var cleaners = sync.Pool{New: func() any { return new(cleaner) }}

// A cleaner writes cleaned values to out. When a method fails, its caller
// removes what it wrote.
type cleaner struct {
	out []byte
	// found is a stack with the value of each field of each open object.
	found []gjson.Result
	// probing limits the work to what tells the members of a union apart.
	probing bool
}

func (c *cleaner) value(t *Type, v gjson.Result, depth int) error {
	switch {
	case v.Type == gjson.Null:
		return errMissing
	case depth > maxDepth && (v.Type == gjson.JSON || t.Kind == Union):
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
		c.out = strconv.AppendBool(c.out, v.Bool())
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
		return c.unknown(v, depth)
	}
}

func (c *cleaner) integer(v gjson.Result) error {
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	if err != nil {
		return errNotInteger
	}
	c.out = strconv.AppendInt(c.out, n, 10)
	return nil
}

func (c *cleaner) array(t *Type, v gjson.Result, depth int) error {
	if !v.IsArray() {
		return errNotArray
	}
	if c.probing {
		return nil
	}
	c.write("[")
	kept := 0
	v.ForEach(func(_, item gjson.Result) bool {
		mark := len(c.out)
		c.separate()
		err := c.value(t.Items, item, depth+1)
		if err != nil {
			c.out = c.out[:mark]
			return true
		}
		kept++
		return kept != t.MaxLength
	})
	c.write("]")
	return nil
}

// object writes t's ID as the first property if tagged.
func (c *cleaner) object(t *Type, v gjson.Result, depth int, tagged bool) error {
	if !v.IsObject() {
		return errNotObject
	}
	base := len(c.found)
	c.found = append(c.found, make([]gjson.Result, len(t.Fields))...)
	defer func() { c.found = slices.Delete(c.found, base, len(c.found)) }()
	v.ForEach(func(key, value gjson.Result) bool {
		for i := range t.Fields {
			if t.Fields[i].Name == key.Str {
				c.found[base+i] = value
				break
			}
		}
		return true
	})

	c.open(t, tagged)
	for i := range t.Fields {
		field, value := &t.Fields[i], &c.found[base+i]
		if !field.Required && (c.probing || value.Type == gjson.Null) {
			continue
		}
		mark := len(c.out)
		c.key(field.Name)
		if err := c.value(field.Type, *value, depth+1); err != nil {
			if field.Required {
				return propertyError{field.Name, err}
			}
			c.out = c.out[:mark]
		}
	}
	c.write("}")
	return nil
}

// unknown copies any JSON.
func (c *cleaner) unknown(v gjson.Result, depth int) (err error) {
	switch {
	case c.probing:
	case v.Type == gjson.String:
		c.quote(unquote(v))
	case v.Type != gjson.JSON && !gjson.Valid(v.Raw): // an edited export may hold anything
		return errNotJSON
	case v.Type != gjson.JSON:
		c.write(v.Raw)
	case depth > maxDepth:
		return errTooDeep
	case v.IsArray():
		c.write("[")
		v.ForEach(func(_, item gjson.Result) bool {
			c.separate()
			err = c.unknown(item, depth+1)
			return err == nil
		})
		c.write("]")
	default:
		last := map[string]int{}
		for key := range v.ForEach {
			last[unquote(key)] = key.Index
		}
		c.write("{")
		v.ForEach(func(key, value gjson.Result) bool {
			if name := unquote(key); last[name] == key.Index {
				c.separate()
				c.quote(name)
				c.write(":")
				err = c.unknown(value, depth+1)
			}
			return err == nil
		})
		c.write("}")
	}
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
