// Package jsontree notes where each value of a JSON text lies, in one scan, so
// that the values can be read in any order and as often as needed. It copies no
// text. gjson alone would scan a value again at each level and for each path.
package jsontree

import (
	"unsafe"

	"github.com/tidwall/gjson"
)

// A Value is a part of a scanned text. The zero Value is a missing one.
// It is small enough for the compiler to keep it in registers.
type Value struct {
	Raw     string
	scanner *Scanner // nil if the text could not be scanned
	node    int32
	plain   bool // a string that is known to have no escapes
}

func (s *Scanner) valueAt(node int32) Value {
	return Value{s.nodes[node].raw, s, node, s.nodes[node].plain}
}

// IsNull reports whether v is null or missing.
func (v Value) IsNull() bool { return v.Raw == "" || v.Raw[0] == 'n' }

// IsBool reports whether v is true or false.
func (v Value) IsBool() bool { return v.begins('t') || v.begins('f') }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v.begins('"') }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return v.begins('[') }

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return v.begins('{') }

func (v Value) begins(with byte) bool { return v.Raw != "" && v.Raw[0] == with }

// Str returns the text of a string, and "" for any other value.
func (v Value) Str() string {
	switch {
	case v.plain:
		return v.Raw[1 : len(v.Raw)-1]
	case v.IsString():
		return gjson.Parse(v.Raw).Str
	}
	return ""
}

// Result returns v as gjson has it.
func (v Value) Result() gjson.Result {
	if v.plain {
		return gjson.Result{Type: gjson.String, Raw: v.Raw, Str: v.Str()}
	}
	return gjson.Parse(v.Raw)
}

// All yields the properties of an object or, without names, the items of an array.
func (v Value) All(yield func(name string, part Value) bool) {
	if v.scanner == nil {
		v.rescan(yield)
		return
	}
	nodes := v.scanner.nodes
	for i := v.node + 1; i < nodes[v.node].next; i = nodes[i].next {
		if !yield(nodes[i].name, v.scanner.valueAt(i)) {
			return
		}
	}
}

func (v Value) rescan(yield func(name string, part Value) bool) {
	if v.IsObject() || v.IsArray() {
		gjson.Parse(v.Raw).ForEach(func(name, part gjson.Result) bool { return yield(name.Str, Value{Raw: part.Raw}) })
	}
}

// Get returns the last value of a property. It is missing unless v is an object.
func (v Value) Get(name string) (last Value) {
	if !v.IsObject() {
		return Value{}
	}
	if v.scanner == nil {
		for each, part := range v.rescan {
			if each == name {
				last = part
			}
		}
		return last
	}
	nodes := v.scanner.nodes
	for i := v.node + 1; i < nodes[v.node].next; i = nodes[i].next {
		if nodes[i].name == name {
			last = v.scanner.valueAt(i)
		}
	}
	return last
}

// Start is where v begins in the text that was scanned. A missing value has no place, and gives zero.
func (v Value) Start(text string) int {
	if v.Raw == "" {
		return 0
	}
	return int(uintptr(unsafe.Pointer(unsafe.StringData(v.Raw))) - uintptr(unsafe.Pointer(unsafe.StringData(text))))
}
