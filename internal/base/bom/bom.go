// Package bom reads text as editors and shells save it.
package bom

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a leading byte order mark, and decodes UTF-16 if the mark says so.
// UTF-8 passes unchanged, valid or not, so that its reader can refuse what is damaged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
