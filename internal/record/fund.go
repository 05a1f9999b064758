package record

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/normalize"
)

// at.fund's endorsements, in their first collection and their current one.
var fundFamily = map[syntax.NSID]traits{
	"fund.at.endorse":       {kind: Endorsement, search: []string{"uri"}},
	"fund.at.graph.endorse": {kind: Endorsement, search: []string{"subject"}},
}

// readEndorsement takes `subject`, else `uri`, in either collection, as at.fund does.
func readEndorsement(r *reading) error {
	written := gjson.Get(r.raw, "subject")
	if written.Type == gjson.Null {
		written = gjson.Get(r.raw, "uri")
	}
	subject, err := normalize.Subject(written.Str)
	if err != nil {
		return fmt.Errorf("endorsed subject: %w", err)
	}
	r.link(Endorses, subject)
	return nil
}

// A SetDrift is how a public endorsement set differs from the index.
type SetDrift struct {
	Subject string   `json:"subject"`
	Missing []string `json:"missing,omitempty"`
	Extra   []string `json:"extra,omitempty"`
}
