package lexicon

import (
	"cmp"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/ipfs/go-cid"

	"endorsed/internal/base/jsontree"
)

var (
	errNotBytes = errors.New("is not base64")
	errNotLink  = errors.New("does not hold a CID")
)

func (c *cleaner) bytes(t *Type, v jsontree.Value) error {
	if v.IsObject() {
		v = v.Get("$bytes")
	}
	decoded, err := decodeBase64(v.Str())
	if err != nil || !v.IsString() {
		return errNotBytes
	}
	c.quote(v.Str())
	return t.Size.check(int64(len(decoded)))
}

func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}

// blob also takes the legacy form, which has a "cid" and no size. The CID alone
// is enough to fetch a blob, so its other properties have defaults.
func (c *cleaner) blob(t *Type, v jsontree.Value) error {
	ref := v.Get("ref")
	if ref.IsNull() {
		ref = v.Get("cid")
	}
	c.write(`{"ref":`)
	if err := c.link(ref); err != nil {
		return err
	}
	mimeType, size := cmp.Or(v.Get("mimeType").Str(), "application/octet-stream"), max(0, v.Get("size").Result().Int())
	c.key("mimeType")
	c.quote(mimeType)
	c.key("size")
	c.out = strconv.AppendInt(c.out, size, 10)
	c.write("}")
	return cmp.Or(t.checkAccept(mimeType), t.Size.check(size))
}

func (c *cleaner) link(v jsontree.Value) error {
	link := v.Str()
	for name, value := range v.All {
		switch name {
		case "$link", "/":
			link = value.Str()
		case "Content", "$bytes":
			link = taggedCID(value.Str())
		}
	}
	if !IsCID(link) {
		return errNotLink
	}
	c.quote(link)
	return nil
}

// taggedCID reads the content of CBOR tag 42, which a careless conversion to
// JSON leaves as base64: a zero byte, then the CID. It is empty for anything else.
func taggedCID(content string) string {
	raw, err := decodeBase64(content)
	if err != nil {
		return ""
	}
	parsed, err := cid.Parse([]byte(strings.TrimPrefix(string(raw), "\x00")))
	if err != nil {
		return ""
	}
	return parsed.String()
}
