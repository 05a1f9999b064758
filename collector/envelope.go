package collector

import (
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/base/jsontree"
)

// lenient lets through what only the writer should judge: the inside of a record.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

type envelope struct {
	DID      string  `json:"did"`
	TimeUS   int64   `json:"time_us"`
	Kind     string  `json:"kind"`
	Commit   commit  `json:"commit"`
	Account  *notice `json:"account"`
	Identity *notice `json:"identity"`
}

type commit struct {
	Rev        string  `json:"rev"`
	Operation  string  `json:"operation"`
	Collection string  `json:"collection"`
	RKey       string  `json:"rkey"`
	Record     rawJSON `json:"record"`
	CID        string  `json:"cid"`
}

// A notice is the inside of an account or identity event.
type notice struct {
	Seq    int64  `json:"seq"`
	Time   string `json:"time"`
	Active *bool  `json:"active"`
	Status string `json:"status"`
	Handle string `json:"handle"`
}

// rawJSON is a value's own text.
type rawJSON string

func (r *rawJSON) UnmarshalJSON(text []byte) error {
	*r = rawJSON(text)
	return nil
}

// open reads a commit of the usual form in one scan. The JSON library, which is
// slower, is the judge of any other frame.
func (d *decoder) open(frame []byte) (envelope, error) {
	var usual envelope
	v, checked := d.scanner.Scan(string(frame))
	isUsual := checked && usual.read(v)
	if isUsual {
		return usual, nil
	}
	var other envelope
	err := json.Unmarshal(frame, &other, lenient)
	return other, err
}

// Each of the readers below reports whether its value has the usual form.

func (e *envelope) read(v jsontree.Value) bool {
	usual := v.IsObject()
	for name, value := range v.All {
		switch name {
		case "did":
			usual = usual && readText(&e.DID, value)
		case "time_us":
			usual = usual && readInteger(&e.TimeUS, value)
		case "kind":
			usual = usual && readText(&e.Kind, value)
		case "commit":
			usual = usual && e.Commit.read(value)
		case "account", "identity":
			usual = false
		}
	}
	return usual
}

func (c *commit) read(v jsontree.Value) bool {
	usual := v.IsObject()
	for name, value := range v.All {
		switch name {
		case "rev":
			usual = usual && readText(&c.Rev, value)
		case "operation":
			usual = usual && readText(&c.Operation, value)
		case "collection":
			usual = usual && readText(&c.Collection, value)
		case "rkey":
			usual = usual && readText(&c.RKey, value)
		case "cid":
			usual = usual && readText(&c.CID, value)
		case "record":
			c.Record = rawJSON(value.Raw)
		}
	}
	return usual
}

func readText(into *string, v jsontree.Value) bool {
	*into = v.Str()
	return len(*into)+len(`""`) == len(v.Raw) && v.IsString() && utf8.ValidString(*into)
}

func readInteger(into *int64, v jsontree.Value) bool {
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	*into = n
	return err == nil
}
