package simnet

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// A Model says what an index should hold after some frames, whatever their
// order and however often they repeat. The zero value is empty.
//
// A record's highest rev wins, and so does an account's latest event. A
// deletion erases the records whose rev is not later than it, for good.
type Model struct{ events []event }

// Apply adds frames. It passes over those that it cannot decode, and checks no syntax.
func (m *Model) Apply(frames ...[]byte) {
	for _, frame := range frames {
		var e event
		if json.Unmarshal(frame, &e) == nil {
			m.events = append(m.events, e)
		}
	}
}

// Records returns the CID of each live record of an active account, by URI.
func (m *Model) Records() map[string]string {
	cids := map[string]string{}
	for uri, e := range m.live() {
		cids[uri] = e.Commit.CID
	}
	return cids
}

// Endorsements returns the sorted endorsers of each subject that has any.
// A subject that normalise turns down is left out.
func (m *Model) Endorsements(normalise func(string) (string, error)) map[string][]string {
	endorsers := map[string][]string{}
	for _, e := range m.live() {
		if e.Commit.Collection != "fund.at.endorse" && e.Commit.Collection != "fund.at.graph.endorse" {
			continue
		}
		var body object
		_ = json.Unmarshal(e.Commit.Record, &body) // what is not an object has no subject
		text, ok := body["subject"].(string)
		if !ok {
			text, ok = body["uri"].(string)
		}
		if subject, err := normalise(text); ok && err == nil {
			endorsers[subject] = append(endorsers[subject], e.DID)
		}
	}
	for subject, dids := range endorsers {
		slices.Sort(dids)
		endorsers[subject] = slices.Compact(dids)
	}
	return endorsers
}

func (m *Model) live() map[string]event {
	records, accounts, erased := map[string]event{}, map[string]event{}, map[string]string{}
	for _, e := range m.events {
		switch {
		case e.Kind == "commit":
			uri := "at://" + e.DID + "/" + e.Commit.Collection + "/" + e.Commit.RKey
			if e.Commit.Rev > records[uri].Commit.Rev {
				records[uri] = e
			}
		case e.Kind == "account" && e.Account.Active != nil:
			held := accounts[e.DID]
			if cmp.Or(cmp.Compare(e.accountTime(), held.accountTime()), cmp.Compare(e.Account.Seq, held.Account.Seq)) > 0 {
				accounts[e.DID] = e
			}
			if !*e.Account.Active && e.Account.Status == "deleted" {
				erased[e.DID] = max(erased[e.DID], TID(e.accountTime()))
			}
		}
	}
	for uri, e := range records {
		active := accounts[e.DID].Account.Active
		if e.Commit.Operation == "delete" || e.Commit.Rev <= erased[e.DID] || active != nil && !*active {
			delete(records, uri)
		}
	}
	return records
}

// accountTime is when an account event happened, which cannot be after it arrived.
func (e event) accountTime() int64 {
	if at, err := time.Parse(time.RFC3339, e.Account.Time); err == nil {
		return min(at.UnixMicro(), e.TimeUS)
	}
	return e.TimeUS
}
