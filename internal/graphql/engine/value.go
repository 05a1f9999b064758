package engine

import (
	"iter"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/base/jsontree"
)

// A Value is what a resolver answers. It must fit the field's type.
type Value struct {
	kind kind
	text string
	ref  any // a parent, a list or an error, by kind
}

type kind uint8

const (
	nullValue kind = iota
	stringValue
	rawValue
	objectValue
	listValue
	failedValue
)

// Null is the zero Value.
var Null Value

// String is a string, an enum value or a scalar that is written as text.
func String(text string) Value { return Value{kind: stringValue, text: text} }

// Optional is a String, or null if text is empty.
func Optional(text string) Value {
	if text == "" {
		return Null
	}
	return String(text)
}

// Raw is a scalar that is already JSON.
func Raw(json string) Value { return Value{kind: rawValue, text: json} }

// Int is an integer.
func Int(n int) Value { return Raw(strconv.Itoa(n)) }

// Bool is a boolean.
func Bool(b bool) Value { return Raw(strconv.FormatBool(b)) }

// Of is an object, whose fields are resolved from parent.
func Of[T any](parent T) Value { return Value{kind: objectValue, ref: parent} }

// Member is an object in a union or an interface.
func Member[T any](typeName string, parent T) Value {
	return Value{kind: objectValue, text: typeName, ref: parent}
}

// Seq is a list.
func Seq(items iter.Seq[Value]) Value { return Value{kind: listValue, ref: items} }

// List is a list with the value of each item.
func List[T any](items []T, value func(T) Value) Value {
	return Seq(func(yield func(Value) bool) {
		for _, item := range items {
			if !yield(value(item)) {
				return
			}
		}
	})
}

// Fail makes the field null and reports err: an *Error, or else bad input.
func Fail(err error) Value { return Value{kind: failedValue, ref: err} }

func appendQuoted(out []byte, text string) []byte {
	if jsontree.IsPlain(text) {
		return append(append(append(out, '"'), text...), '"')
	}
	out, _ = jsontext.AppendQuote(out, text) // it only reports the invalid UTF-8 that it replaced
	return out
}
