package lexicon

import (
	"errors"

	"github.com/tidwall/gjson"
)

var errNotJSON = errors.New("is not JSON")

// unknown copies any JSON.
func (c *cleaner) unknown(v gjson.Result, depth int) (err error) {
	switch {
	case c.probing:
	case v.Type == gjson.String:
		c.quote(unquote(v.Raw, v.Str))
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
			last[unquote(key.Raw, key.Str)] = key.Index
		}
		c.write("{")
		v.ForEach(func(key, value gjson.Result) bool {
			if name := unquote(key.Raw, key.Str); last[name] == key.Index {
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
