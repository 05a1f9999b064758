package record

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
)

// A Choice is what a store indexes. Every process that writes to it must have made the same one.
type Choice struct {
	Apps        []string      `json:"apps"`
	Collections []syntax.NSID `json:"collections"`
	KnownOnly   []syntax.NSID `json:"knownOnly"`
	// Own has the collections that no app brings, and Prefix is what an app's NSIDs were
	// renamed to begin with. They let a command make the choice again.
	Own    []syntax.NSID `json:"own"`
	Prefix string        `json:"prefix"`
}

// ID is never zero. It is part of the stored format.
func (c Choice) ID() int64 {
	return int64(hash(fmt.Sprint(slices.Sorted(slices.Values(c.Apps)), c.Collections, c.KnownOnly)) | 1)
}

// Meta is the row that records the choice.
func (c Choice) Meta() Meta {
	text, _ := json.Marshal(c) // it has only names
	return Meta{Name: CatalogID, Value: c.ID(), Text: string(text)}
}

// ChoiceIn reverses Choice.Mark. It gives nil for a store that has recorded none.
func ChoiceIn(mark Meta) (choice *Choice) {
	if json.Unmarshal([]byte(mark.Text), &choice) != nil {
		return nil
	}
	return choice
}

// Lacks lists the collections that c keeps less fully than wanted does.
func (c Choice) Lacks(wanted Choice) (lacked []syntax.NSID) {
	for _, nsid := range wanted.Collections {
		if !slices.Contains(c.Collections, nsid) || slices.Contains(c.KnownOnly, nsid) && !slices.Contains(wanted.KnownOnly, nsid) {
			lacked = append(lacked, nsid)
		}
	}
	return lacked
}
