package testkit

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A message is one command or reply of Redis's protocol.
type message struct {
	raw   []byte
	words []string // its strings, at any depth
}

func readMessage(in *bufio.Reader) (m message, err error) {
	for pending := 1; pending > 0; pending-- {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return m, err
		}
		m.raw = append(m.raw, line...)
		length, _ := strconv.Atoi(strings.TrimSpace(string(line[1:])))
		switch kind := line[0]; {
		case length < 0: // a nil
		case kind == '*' || kind == '~':
			pending += length
		case kind == '%':
			pending += 2 * length
		case kind == '$' || kind == '=':
			word := make([]byte, length+len("\r\n"))
			if _, err := io.ReadFull(in, word); err != nil {
				return m, err
			}
			m.raw, m.words = append(m.raw, word...), append(m.words, string(word[:length]))
		}
	}
	return m, nil
}

func bulk(word string) []byte { return fmt.Appendf(nil, "$%d\r\n%s\r\n", len(word), word) }

func array(words []string) []byte {
	raw := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		raw = append(raw, bulk(word)...)
	}
	return raw
}

func failure(text string) []byte { return []byte("-" + text + "\r\n") }
