package record

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"endorsed/internal/base/jsontree"
)

// A Reading is a record on its way to being Facts, as Traits see it.
type Reading struct {
	Facts
	Ref Ref
	// Raw is the body as it came.
	Raw string

	clean   jsontree.Value
	scanner jsontree.Scanner
	packed  []byte   // room for Values, and then for Outline
	prose   []string // the text to search
	seen    map[Link]bool
}

// descend follows a path through objects, and returns what is left of it.
func descend(v jsontree.Value, path string) (reached jsontree.Value, rest string) {
	for path != "" && v.IsObject() {
		var name string
		name, path, _ = strings.Cut(path, ".")
		v = v.Get(name)
	}
	return v, path
}

// Get follows a path into the cleaned record: names joined by dots and, from the
// first array on, gjson's syntax.
func (r *Reading) Get(path string) gjson.Result {
	v, rest := descend(r.clean, path)
	switch {
	case rest == "":
		return v.Result()
	case !v.IsArray():
		return gjson.Result{}
	case rest == "#":
		return count(v)
	}
	return gjson.Get(v.Raw, rest)
}

func count(array jsontree.Value) gjson.Result {
	items := 0
	for range array.All {
		items++
	}
	return gjson.Result{Type: gjson.Number, Raw: strconv.Itoa(items), Num: float64(items)}
}

// Each visits the string at a path, or the strings of the array there. In this
// path, "#" stands for each item of one array.
func (r *Reading) Each(path string, visit func(string)) {
	v, rest := descend(r.clean, path)
	if text := v.Str(); text != "" && rest == "" {
		visit(text)
	}
	within, everyItem := strings.CutPrefix(rest, "#.")
	if !v.IsArray() || rest != "" && !everyItem {
		return
	}
	for _, item := range v.All {
		found, left := descend(item, within)
		if text := found.Str(); text != "" && left == "" {
			visit(text)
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
func (r *Reading) addWritten(path Path, value jsontree.Value, rest string) {
	switch name, further, _ := strings.Cut(rest, "."); {
	case value.IsArray():
		for _, item := range value.All {
			r.addWritten(path, item, rest)
		}
	case rest == "":
		r.Add(path, value.Str())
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
