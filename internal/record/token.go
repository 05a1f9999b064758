package record

import (
	"github.com/cespare/xxhash/v2"

	"endorsed/internal/lexicon"
	"endorsed/normalize"
)

// A Token stands for a value at a path, so that the records which have it can be
// looked up. Its hash is no secret: whoever forges a match could have written the value.
type Token uint64

// The paths of the tokens that stand for no one place.
const (
	Anywhere Path = "#anywhere" // what a record points at, by any path
	Present  Path = "#present"  // the name of a top-level property that is no scalar
)

// ShortValue is the longest text that has a token, unless it is a URI.
// Kinds, states and tags are short; longer text is seldom asked for whole.
const ShortValue = 20

// TokenOf returns the token of a value. The spellings of a URL have the same one.
func TokenOf(path Path, text string) Token {
	return Token(xxhash.Sum64String(normalize.URL(text)) + 3*xxhash.Sum64String(string(path)))
}

// HasToken reports whether a value of a type gets a token at its path.
func HasToken(t *lexicon.Type, text string) bool {
	isText := t.Kind == lexicon.Boolean || t.Kind == lexicon.String && t.Format != "datetime"
	return isText && (lexicon.IsURI(text) || len(normalize.URL(text)) <= ShortValue)
}

func (r *Reading) addTokens(leaf lexicon.Leaf) {
	points := leaf.Points()
	if points || HasToken(leaf.Type, leaf.Text) {
		r.Tokens = append(r.Tokens, TokenOf(Path(leaf.Path), leaf.Text))
	}
	if points {
		r.Tokens = append(r.Tokens, TokenOf(Anywhere, leaf.Text))
	}
}
