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

	written, clean jsontree.Value
	scanners       [2]jsontree.Scanner // of each
	packed         []byte              // room for Values
	prose          []string            // the text to search
	seen           map[Link]bool
}

// Get follows a path into the cleaned record: names joined by dots and, from the
// first array on, gjson's syntax.
func (r *Reading) Get(path string) gjson.Result {
	v, rest := r.clean, path
	for rest != "" && v.IsObject() {
		var name string
		name, rest, _ = strings.Cut(rest, ".")
		v = v.Get(name)
	}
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

// Each visits the strings at a path, unless they are empty. As in a link's Path, arrays add nothing to it.
func (r *Reading) Each(path string, visit func(string)) { eachText(r.clean, path, visit) }

func eachText(value jsontree.Value, path string, visit func(string)) {
	switch name, rest, _ := strings.Cut(path, "."); {
	case value.IsArray():
		for _, item := range value.All {
			eachText(item, path, visit)
		}
	case path != "" && value.IsObject():
		eachText(value.Get(name), rest, visit)
	case path == "":
		if text := value.Str(); text != "" {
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
