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

// An envelope is a frame of either wire.
type envelope struct {
	DID      string  `json:"did"`
	TimeUS   int64   `json:"time_us"`
	Kind     string  `json:"kind"`
	Commit   commit  `json:"commit"`
	Account  *notice `json:"account"`
	Identity *notice `json:"identity"`

	Type    string  `json:"$type"` // only v2 has one
	Payload payload `json:"payload"`
	Error   string  `json:"error"`
	Message string  `json:"message"`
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
	isUsual := checked && readObject(v, usual.readField)
	if isUsual {
		return usual, nil
	}
	var other envelope
	err := json.Unmarshal(frame, &other, lenient)
	return other, err
}

// Each of the readers below reports whether its value has the usual form.

func readObject(v jsontree.Value, readField func(name string, v jsontree.Value) bool) bool {
	usual := v.IsObject()
	for name, value := range v.All {
		usual = usual && readField(name, value)
	}
	return usual
}

func (e *envelope) readField(name string, v jsontree.Value) bool {
	switch name {
	case "did":
		return readText(&e.DID, v)
	case "time_us":
		return readInteger(&e.TimeUS, v)
	case "kind":
		return readText(&e.Kind, v)
	case "commit":
		return readObject(v, e.Commit.readField)
	case "$type":
		return readText(&e.Type, v)
	case "payload":
		return readObject(v, e.Payload.readField)
	case "account", "identity", "error", "message":
		return false
	}
	return true
}

func (c *commit) readField(name string, v jsontree.Value) bool {
	switch name {
	case "rev":
		return readText(&c.Rev, v)
	case "operation":
		return readText(&c.Operation, v)
	case "collection":
		return readText(&c.Collection, v)
	case "rkey":
		return readText(&c.RKey, v)
	case "cid":
		return readText(&c.CID, v)
	case "record":
		c.Record = rawJSON(v.Raw)
	}
	return true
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
