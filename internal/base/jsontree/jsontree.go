// Package jsontree notes where each value of a JSON text lies, in one scan, so
// that the values can be read in any order and as often as needed. It copies no
// text. gjson alone would scan a value again at each level and for each path,
// and one walk of a record with it takes three times as long as the scan.
package jsontree

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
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

// Start is where v begins in the text that was scanned. A missing value gives zero.
func (v Value) Start(text string) int {
	if v.Raw == "" {
		return 0
	}
	return int(uintptr(unsafe.Pointer(unsafe.StringData(v.Raw))) - uintptr(unsafe.Pointer(unsafe.StringData(text))))
}

// These bound the stack and the memory that one text can claim.
const (
	maxDepth = 64
	maxNodes = 8192
)

// failed stands in for a position once the text cannot be scanned.
const failed = -1

// A node is one value. The nodes inside it follow it.
type node struct {
	name, raw string
	next      int32 // the first node that is not inside it
	plain     bool
}

// A Scanner reads one text after another. The zero Scanner is ready.
type Scanner struct {
	text  string
	nodes []node
}

// Scan returns the value in text, which is good until the next call.
//
// It cannot note the values if the text is malformed, very large or deep, or has an escape in a name.
// The value then reads slowly, and as leniently as gjson does.
func (s *Scanner) Scan(text string) Value {
	clear(s.nodes) // or they would keep earlier texts alive
	s.text, s.nodes = text, s.nodes[:0]
	end := s.value("", s.skipSpace(0), 0)
	if end == failed || s.skipSpace(end) < len(text) {
		return Value{Raw: gjson.Parse(text).Raw}
	}
	return s.valueAt(0)
}

// at returns zero outside the text, and no rule accepts that.
func (s *Scanner) at(i int) byte {
	if uint(i) < uint(len(s.text)) {
		return s.text[i]
	}
	return 0
}

func (s *Scanner) skipSpace(i int) int {
	for uint(i) < uint(len(s.text)) && spaces[s.text[i]] {
		i++
	}
	return i
}

var spaces = [256]bool{' ': true, '\t': true, '\r': true, '\n': true}

// Each method below takes where its part begins, and returns where it ends.

func (s *Scanner) value(name string, start, depth int) (end int) {
	self := len(s.nodes)
	if self == maxNodes || depth == maxDepth {
		return failed
	}
	s.nodes = append(s.nodes, node{})
	plain := false
	switch s.at(start) {
	case '"':
		end, plain = s.quoted(start)
	case '{':
		end = s.container(start, '}', depth)
	case '[':
		end = s.container(start, ']', depth)
	default:
		end = s.literal(start)
	}
	if end != failed {
		n := &s.nodes[self]
		n.name, n.raw = name, s.text[start:end]
		n.next, n.plain = int32(len(s.nodes)), plain
	}
	return end
}

func (s *Scanner) container(start int, closer byte, depth int) int {
	i := s.skipSpace(start + 1)
	if s.at(i) == closer {
		return i + 1
	}
	for {
		name := ""
		if closer == '}' {
			name, i = s.name(i)
		}
		i = s.skipSpace(s.value(name, i, depth+1))
		switch s.at(i) {
		case closer:
			return i + 1
		case ',':
			i = s.skipSpace(i + 1)
		default:
			return failed
		}
	}
}

// name reads on to the start of the value.
func (s *Scanner) name(start int) (string, int) {
	if s.at(start) != '"' {
		return "", failed
	}
	end := skipPlain(s.text, start+1)
	colon := s.skipSpace(end + 1)
	if s.at(end) != '"' || s.at(colon) != ':' {
		return "", failed
	}
	return s.text[start+1 : end], s.skipSpace(colon + 1)
}

// quoted also reports whether the string is free of escapes.
func (s *Scanner) quoted(start int) (end int, plain bool) {
	i := skipPlain(s.text, start+1)
	plain = s.at(i) == '"'
	for s.at(i) == '\\' {
		i = skipPlain(s.text, i+len(`\n`))
	}
	if s.at(i) != '"' {
		return failed, false
	}
	return i + 1, plain
}

// literal reads a number, true, false or null.
func (s *Scanner) literal(start int) int {
	end := start
	for s.at(end) > ' ' && s.at(end) != ',' && s.at(end) != '}' && s.at(end) != ']' {
		end++
	}
	if end == start || !gjson.Valid(s.text[start:end]) {
		return failed
	}
	return end
}

// AppendQuoted appends text as a JSON string, with U+FFFD for what is not UTF-8. Most texts need only
// their quotes, which this adds in a quarter of the library's time.
func AppendQuoted(out []byte, text string) []byte {
	if isPlain(text) {
		return append(append(append(out, '"'), text...), '"')
	}
	out, _ = jsontext.AppendQuote(out, text) // the error only reports a replacement
	return out
}

// isPlain tells in the same pass whether a text is ASCII, as most are.
func isPlain(text string) bool {
	var odd, seen uint64
	i := 0
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64([]byte(text[i : i+8]))
		odd, seen = odd|special(word), seen|word
	}
	return odd == 0 && skipPlain(text, i) == len(text) && (seen&highs == 0 && utf8.ValidString(text[i:]) || utf8.ValidString(text))
}

const ones, highs = 0x0101010101010101, 0x8080808080808080

// special has the high bit of a word's first quote, backslash or control character.
// A subtraction sets the high bit of the first byte that is too small for it.
func special(word uint64) uint64 {
	return (((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')) &^ word & highs
}

// skipPlain finds the next quote, backslash or control character, or the end.
// Most of a record is strings, so it tests eight bytes at a time.
func skipPlain(text string, i int) int {
	for ; i+8 <= len(text); i += 8 {
		if found := special(binary.LittleEndian.Uint64([]byte(text[i : i+8]))); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != '"' && text[i] != '\\' && text[i] >= ' ' {
		i++
	}
	return i
}
