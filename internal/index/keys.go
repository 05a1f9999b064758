package index

import (
	"encoding/binary"
	"math/rand/v2"
	"unsafe"

	"github.com/dchest/siphash"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// A segment finds its lists by keys of 63 bits, not by text. The hash behind them
// has a secret seed, so nobody can make two targets collide, and among a million
// a lookup meets a false match once in 10^13. A row's own name is always compared.
type (
	seed [2]uint64
	hash uint64
	// A space keeps apart the lists that one text has for different purposes.
	space uint64
)

const (
	names space = iota << 1 // a row, by its name
	authors
	selves      // a record under record.Self, by its author
	subjects    // what a label is on
	labelValues // what a label says
	handles
	orders // a whole table, by one of its times
	folded // the first of one for each column, whose text is in lower case
)

func newSeed() seed { return seed{rand.Uint64(), rand.Uint64()} }

func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func (s seed) hash(text string) hash { return hash(siphash.Hash(s[0], s[1], bytesOf(text))) }

// space returns the space of a link's path or of a timeline.
func (s seed) space(name string) space { return space(siphash.Hash(s[1], s[0], bytesOf(name))) }

func foldedSpace(column int) space { return folded + space(2*column) }

func tokenKey(token record.Token) segment.Key { return hash(token).in(names) }

// The keys below wordKeys are the first wordBytes of a word, so that words can be found by their start.
const (
	wordBytes             = 7
	wordKeys  segment.Key = 1 << (8*wordBytes + 1)
)

func (h hash) in(s space) segment.Key {
	key := segment.Key(h) ^ segment.Key(s)
	if key < wordKeys {
		key |= 1 << 63
	}
	return key
}

func (s seed) keys(in space, texts []string) []segment.Key {
	keys := make([]segment.Key, len(texts))
	for i, text := range texts {
		keys[i] = s.hash(text).in(in)
	}
	return keys
}

// numbered is the key of one of a table's few fixed lists.
func numbered(number int) segment.Key { return hash(number << 32).in(orders) }

// wordRange returns the keys of the words that may begin with a prefix. low is the prefix's own.
func wordRange(prefix string) (low, high segment.Key) {
	var padded [8]byte
	size := copy(padded[8-wordBytes:], prefix)
	low = segment.Key(binary.BigEndian.Uint64(padded[:]))
	return low << 1, (low + 1<<(8*(wordBytes-size))) << 1
}
