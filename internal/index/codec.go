package index

import (
	"encoding/binary"
	"slices"
)

// A row is held as a doc's value: numbers of eight bytes, and texts after their lengths.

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
