package jsontree

import (
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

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
// It reports whether it has checked the text to be JSON, apart from its UTF-8.
// It has not if the text is malformed, very large or deep, or has an escape in a
// name. The value then reads slowly, and as leniently as gjson does.
func (s *Scanner) Scan(text string) (v Value, checked bool) {
	clear(s.nodes) // or they would keep earlier texts alive
	s.text, s.nodes = text, s.nodes[:0]
	end := s.value("", s.skipSpace(0), 0)
	if end == failed || s.skipSpace(end) < len(text) {
		return Value{Raw: gjson.Parse(text).Raw}, false
	}
	return s.valueAt(0), true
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
		switch s.at(i + 1) {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			i = skipPlain(s.text, i+len(`\n`))
		case 'u':
			end := i + len(`\u0000`)
			if end > len(s.text) || strings.Trim(s.text[i+2:end], "0123456789abcdefABCDEF") != "" {
				return failed, false
			}
			i = skipPlain(s.text, end)
		default:
			return failed, false
		}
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

// IsPlain reports whether a text needs only quotes to be JSON. Most are ASCII, which it tells in the same pass.
func IsPlain(text string) bool {
	var odd, seen uint64
	i := 0
	for ; i+8 <= len(text); i += 8 {
		word := wordAt(text, i)
		odd, seen = odd|special(word), seen|word
	}
	return odd == 0 && skipPlain(text, i) == len(text) && (seen&highs == 0 && utf8.ValidString(text[i:]) || utf8.ValidString(text))
}

const ones, highs = 0x0101010101010101, 0x8080808080808080

func wordAt(text string, i int) uint64 {
	b := text[i : i+8]
	return uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
		uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
}

// special has the high bit of a word's first quote, backslash or control character.
// A subtraction sets the high bit of the first byte that is too small for it.
func special(word uint64) uint64 {
	return (((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')) &^ word & highs
}

// skipPlain finds the next quote, backslash or control character, or the end.
// Most of a record is strings, so it tests eight bytes at a time.
func skipPlain(text string, i int) int {
	for ; i+8 <= len(text); i += 8 {
		if found := special(wordAt(text, i)); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != '"' && text[i] != '\\' && text[i] >= ' ' {
		i++
	}
	return i
}
