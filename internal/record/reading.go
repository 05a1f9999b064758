package record

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Reading is a record on its way to being Facts, as Traits see it.
type Reading struct {
	Facts
	Ref Ref
	// Raw is the body as it came.
	Raw string

	fields []field // of the cleaned record
	packed []byte  // Values, so far
	seen   map[Link]bool
}

type field struct {
	name  string
	value gjson.Result
}

func (r *Reading) field(name string) gjson.Result {
	for i := range r.fields {
		if r.fields[i].name == name {
			return r.fields[i].value
		}
	}
	return gjson.Result{}
}

// Get follows a gjson path into the cleaned record.
func (r *Reading) Get(path string) gjson.Result {
	name, rest, nested := strings.Cut(path, ".")
	value := r.field(name)
	switch {
	case !nested:
		return value
	case value.Type != gjson.JSON:
		return gjson.Result{}
	}
	return value.Get(rest)
}

// Each visits the string at a gjson path, or the strings of the array there.
func (r *Reading) Each(path string, visit func(string)) {
	value := r.Get(path)
	if value.Type != gjson.String && !value.IsArray() {
		return
	}
	for _, item := range value.ForEach {
		if item.Str != "" {
			visit(item.Str)
		}
	}
}

// Add links a target, unless it is empty or is linked at that path already.
func (r *Reading) Add(path Path, target string) {
	const few = 32 // up to here a scan beats a map
	link := Link{path, target}
	if target == "" || r.seen[link] || slices.Contains(r.Links[:min(len(r.Links), few)], link) {
		return
	}
	if len(r.Links) >= few {
		if r.seen == nil {
			r.seen = map[Link]bool{}
		}
		r.seen[link] = true
	}
	r.Links = append(r.Links, link)
}

// addWritten links whatever text lies at the rest of a path, below a value.
func (r *Reading) addWritten(path Path, value gjson.Result, rest string) {
	switch name, further, _ := strings.Cut(rest, "."); {
	case value.IsArray():
		for _, item := range value.ForEach {
			r.addWritten(path, item, rest)
		}
	case rest == "":
		r.Add(path, value.Str)
	case value.IsObject():
		r.addWritten(path, value.Get(name), further)
	}
}

// AddOwners links, as Owner, the author of each record that is linked at a path.
func (r *Reading) AddOwners(path Path) {
	for _, link := range r.Links {
		if link.Path != path {
			continue
		}
		if author := string(Ref{link.Target}.DID()); strings.HasPrefix(author, "did:") {
			r.Add(Owner, author)
		}
	}
}
