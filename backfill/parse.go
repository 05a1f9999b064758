package backfill

import (
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// ParseActors reads one account from each word, in any form that ReadActors takes.
func ParseActors(words []string) ([]syntax.AtIdentifier, error) {
	actors := make([]syntax.AtIdentifier, len(words))
	for i, word := range words {
		var err error
		actors[i], err = parseAccount(strings.TrimSpace(word))
		if err != nil || actors[i] == "" {
			return nil, fmt.Errorf("%.100q is neither a DID nor a handle", word)
		}
	}
	return actors, nil
}
