package graphql

import (
	"strings"

	"github.com/tidwall/gjson"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

// A part is the cleaned JSON of a value within a record.
type part struct {
	json string
	of   index.Entry
}

// bytesPerRow is how much JSON is read in the time that a row is visited.
const bytesPerRow = 64

// A reader gives a part as a GraphQL value.
type reader func(part) engine.Value

func readScalar(p part) engine.Value { return engine.Raw(p.json) }

// atTop applies read to a column of a record.
func (read reader) atTop(column int) func(*engine.Call, index.Entry) engine.Value {
	return func(call *engine.Call, e index.Entry) engine.Value {
		json, _ := e.Value(column)
		if json == "" {
			return engine.Null
		}
		if !call.Visit(len(json) / bytesPerRow) {
			return engine.Null
		}
		return read(part{json, e})
	}
}

// in applies read to a property of an object.
func (read reader) in(property string) func(part) engine.Value {
	path := gjson.Escape(property)
	return func(object part) engine.Value {
		if json := object.get(path).Raw; json != "" {
			return read(part{json, object.of})
		}
		return engine.Null
	}
}

func (p part) get(path string) gjson.Result { return gjson.Get(p.json, path) }

// memberID reads the $type of a union's value, which cleaning has put first and left without escapes.
func (p part) memberID() string {
	id, _, _ := strings.Cut(strings.TrimPrefix(p.json, `{"$type":"`), `"`)
	return id
}

func (p part) items(yield func(part) bool) {
	gjson.Parse(p.json).ForEach(func(_, item gjson.Result) bool { return yield(part{item.Raw, p.of}) })
}

// asWritten is a record's own JSON.
func asWritten(e index.Entry) engine.Value { return engine.Raw(e.AsWritten()) }
