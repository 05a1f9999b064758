package index

import (
	"encoding/base32"
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"unsafe"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/dchest/siphash"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// A segment finds its lists by keys of 63 bits, not by text, so an entry of its dictionary takes 12 bytes.
// The hash behind them has a secret seed, so nobody can make two targets collide, and among a million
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

// tokenKey is that of the records with a text at a path. Tokens are hashed with no secret, since whoever
// forges a match could as well have written the value, and no app's rule reads them.
func tokenKey(path record.Path, text string) segment.Key {
	return hash(record.TokenOf(path, text)).in(names)
}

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

// A row is encoded as a doc's value: numbers of eight bytes, and texts after their lengths.

func appendNumber(data []byte, n int64) []byte {
	return binary.LittleEndian.AppendUint64(data, uint64(n))
}

func appendText[T ~string](data []byte, text T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// closeText makes one text of all that was appended from start on.
func closeText(data []byte, start int) []byte {
	size := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), uint64(len(data)-start))
	return slices.Insert(data, start, size...)
}

func appendBits(data []byte, bits ...bool) []byte {
	var packed byte
	for i, bit := range bits {
		if bit {
			packed |= 1 << i
		}
	}
	return append(data, packed)
}

// unread is the rest of a value. Its texts are views, and past its end all is zero.
type unread string

func (u *unread) take(size int) string {
	size = min(size, len(*u))
	taken := string((*u)[:size])
	*u = (*u)[size:]
	return taken
}

func (u *unread) number() int64 {
	if data := u.take(8); len(data) == 8 {
		return int64(binary.LittleEndian.Uint64(bytesOf(data)))
	}
	return 0
}

func (u *unread) text() string {
	if len(*u) > 0 && (*u)[0] < 0x80 { // nearly all are
		return u.take(1 + int((*u)[0]))[1:]
	}
	size, width := binary.Uvarint(bytesOf(string(*u)))
	u.take(max(width, 1))
	return u.take(int(min(size, uint64(len(*u)))))
}

// bit reads one of those that appendBits packed, without moving on.
func (u unread) bit(i int) bool { return u != "" && u[0]>>i&1 == 1 }

// texts is a run of texts.
type texts unread

func (t texts) all(yield func(string) bool) {
	for rest := unread(t); rest != ""; {
		if !yield(rest.text()) {
			return
		}
	}
}

// A row is a record as its table has it, apart from its body:
//
//	bits, sortAt, indexedAt, createdAt   numbers, for scans
//	values, rev, packed CID, links       texts
//	the violation of a record that has one
//
// The links are each path, in order, with a text of its targets. The name of
// its doc is the URI without the scheme and the collection, which sorts as the URI does.
type row string

const (
	conformsBit = iota
	backfilledBit
	deletedBit
)

const (
	sortAtOffset = 1 + 8*iota
	indexedAtOffset
	createdAtOffset
	textsOffset
)

func appendRow(data []byte, r record.Record, facts *record.Facts) []byte {
	data = appendBits(data, facts.Violation == nil && !r.Deleted(), r.Backfilled, r.Deleted())
	data = appendNumber(appendNumber(appendNumber(data, r.SortAt), r.IndexedAt), facts.CreatedAt)
	data = appendText(data, facts.Values)
	data = appendText(data, r.Rev)
	data = appendCID(data, r.CID)
	data = appendLinks(data, facts.Links)
	if facts.Violation != nil {
		return append(data, facts.Violation.Error()...)
	}
	return data
}

func appendLinks(data []byte, all []record.Link) []byte {
	start := len(data)
	for links := range byPath(all) {
		data = appendText(data, links[0].Path)
		targets := len(data)
		for _, link := range links {
			data = appendText(data, link.Target)
		}
		data = closeText(data, targets)
	}
	return closeText(data, start)
}

// byPath yields each run of links that share a path.
func byPath(links []record.Link) iter.Seq[[]record.Link] {
	return func(yield func([]record.Link) bool) {
		for start, end := 0, 0; start < len(links); start = end {
			for end < len(links) && links[end].Path == links[start].Path {
				end++
			}
			if !yield(links[start:end]) {
				return
			}
		}
	}
}

func (r row) from(offset int) unread { return unread(r[min(offset, len(r)):]) }

func (r row) is(bit int) bool { return unread(r).bit(bit) }

func (r row) number(offset int) int64 {
	rest := r.from(offset)
	return rest.number()
}

// version returns the rev and the packed CID, and the texts that follow them.
func (r row) version() (rev syntax.TID, cid string, rest unread) {
	rest = r.from(textsOffset)
	rest.text()
	rev = syntax.TID(rest.text())
	cid = rest.text()
	return rev, cid, rest
}

func (r row) values() record.Values {
	rest := r.from(textsOffset)
	return record.Values(rest.text())
}

func (r row) violation() string {
	_, _, rest := r.version()
	rest.text()
	return string(rest)
}

func (r row) links(yield func(record.Path, texts) bool) {
	_, _, rest := r.version()
	for links := unread(rest.text()); links != ""; {
		path := record.Path(links.text())
		if !yield(path, texts(links.text())) {
			return
		}
	}
}

func (r row) targets(path record.Path) texts {
	for at, targets := range r.links {
		if at == path {
			return targets
		}
	}
	return ""
}

// link returns the first target at a path, or "".
func (r row) link(path record.Path) string {
	targets := unread(r.targets(path))
	return targets.text()
}

// The usual CID is cidStart and 56 digits of base 32, which are 35 whole bytes.
// A row has those, after a byte that no CID starts with, which spares a scan about a tenth of its pages.
// Any other CID is kept as it is.
const (
	cidStart, packedStart = "baf", "\x00"
	cidDigits, cidBytes   = 56, 35
)

var cidEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// appendCID appends a CID, packed, as a text.
func appendCID(data []byte, cid syntax.CID) []byte {
	digits, usual := strings.CutPrefix(string(cid), cidStart)
	if usual && len(digits) == cidDigits {
		packed := append(append(data, byte(len(packedStart)+cidBytes)), packedStart...)
		whole, err := cidEncoding.AppendDecode(packed, bytesOf(digits))
		if err == nil && len(whole)-len(packed) == cidBytes {
			return whole
		}
	}
	return appendText(data, cid)
}

func unpackCID(text []byte, encoded string) []byte {
	raw, packed := strings.CutPrefix(encoded, packedStart)
	if !packed {
		return append(text, encoded...)
	}
	return cidEncoding.AppendEncode(append(text, cidStart...), bytesOf(raw))
}
