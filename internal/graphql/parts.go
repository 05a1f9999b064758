package graphql

import (
	"github.com/tidwall/gjson"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

// A part is a value within a record: usually its cleaned JSON. On the way to a join it is
// a sketch, so that the bodies of both records are asked for together.
type part struct {
	json   string
	sketch *sketch
}

// A sketch is what the index knows of a value.
type sketch struct {
	*place  // apart from the rest, which a hole in the answer must not keep
	outline lexicon.Outline
	targets map[string]string // of the whole record
}

// outlineBytesPerRow is how much of an outline is copied in the time that a row is visited.
const outlineBytesPerRow = 512

// A reader gives a part as a GraphQL value.
type reader func(part) engine.Value

func readScalar(p part) engine.Value { return engine.Raw(p.json) }

func (read reader) json(text string) engine.Value { return read(part{json: text}) }

// atTop applies read to a property of a record.
func (read reader) atTop(property string) func(*engine.Call, index.Entry) engine.Value {
	fromJSON := read.json
	return func(call *engine.Call, e index.Entry) engine.Value {
		if !e.Holds(property) {
			return engine.Null
		}
		at := &place{body: index.Body{Entry: e}, property: property}
		if !call.Selects(joinField) {
			return engine.Later(at, fromJSON)
		}
		whole := &sketch{at, e.Outline(property), e.Targets()}
		afforded := call.Visit(len(whole.targets) + len(whole.outline.Data)/outlineBytesPerRow)
		if !afforded {
			return engine.Null
		}
		return read(part{sketch: whole})
	}
}

// in applies read to a property of an object.
func (read reader) in(property string) func(*engine.Call, part) engine.Value {
	path := gjson.Escape(property)
	return func(call *engine.Call, object part) engine.Value {
		if object.sketch != nil {
			return read.inSketch(call, object.sketch, property)
		}
		if json := gjson.Get(object.json, path).Raw; json != "" {
			return read.json(json)
		}
		return engine.Null
	}
}

func (read reader) inSketch(call *engine.Call, object *sketch, property string) engine.Value {
	outline := object.outline.Get(property)
	if !outline.Exists() {
		return engine.Null
	}
	at := &place{body: object.body, parent: object.place, property: property}
	if call.Selects(joinField) {
		return read(part{sketch: &sketch{at, outline, object.targets}})
	}
	return engine.Later(at, read.json)
}

func (p part) items(yield func(part) bool) {
	if p.sketch == nil {
		gjson.Parse(p.json).ForEach(func(_, item gjson.Result) bool { return yield(part{json: item.Raw}) })
		return
	}
	number := 0
	for item := range p.sketch.outline.Items {
		at := &place{body: p.sketch.body, parent: p.sketch.place, item: number}
		if !yield(part{sketch: &sketch{at, item, p.sketch.targets}}) {
			return
		}
		number++
	}
}

// memberID says which member a union's value is.
func (p part) memberID() string {
	if p.sketch != nil {
		return p.sketch.outline.Member().Type.ID
	}
	return gjson.Get(p.json, "$type").Str
}

// asWritten is a record's own JSON.
func asWritten(e index.Entry) engine.Value {
	return engine.Later(&place{body: index.Body{Entry: e, AsWritten: true}}, engine.Raw)
}
