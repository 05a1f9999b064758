package pdsnet

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// CountRevsFrom restarts the repo's revs at a time, and makes each later one a microsecond
// more. An early time gives a counter, and a late one a wrong clock. Zero gives a right clock again.
func (a *Account) CountRevsFrom(start time.Time) {
	defer a.lock()()
	a.counter = start
	a.advance()
}

func (a *Account) advance() {
	switch {
	case a.inCommit:
	case a.counter.IsZero():
		a.rev = a.net.clock.Next()
	default:
		a.counter = a.counter.Add(time.Microsecond)
		a.rev = syntax.NewTIDFromTime(a.counter, 0)
	}
}

// InOneCommit gives one rev to all the writes that do makes.
func (a *Account) InOneCommit(do func()) {
	unlock := a.lock()
	a.advance()
	a.inCommit = true
	unlock()
	do()
	defer a.lock()()
	a.inCommit = false
}

// SetRelayStatus is the relay's own word on the account, such as "takendown". The PDS knows nothing of it.
func (a *Account) SetRelayStatus(status string) {
	defer a.lock()()
	a.relayStatus = status
}

// SetTombstoned ends the DID in PLC, or recovers it. The PDS knows nothing of it.
func (a *Account) SetTombstoned(tombstoned bool) {
	defer a.lock()()
	a.tombstoned = tombstoned
}

// DescribeAs makes describeRepo give a fixed list of collections.
func (a *Account) DescribeAs(collections ...string) {
	defer a.lock()()
	a.described = collections
}

// Frame is the commit's event on a Jetstream at which it arrived at a time.
func (c Commit) Frame(arrived int64) []byte {
	commit := object{"rev": c.Rev, "operation": "delete", "collection": c.Collection, "rkey": c.RKey}
	if c.CID != "" {
		commit["operation"], commit["cid"], commit["record"] = "update", c.CID, json.RawMessage(c.Body)
	}
	inner, err := json.Marshal(commit)
	if err != nil {
		panic(err)
	}
	return fmt.Appendf(nil, `{"did":%q,"time_us":%d,"kind":"commit","commit":%s}`, c.DID, arrived, inner)
}

// Truth is what an exact index shows, whatever the revs say: by URI, the CID of each record
// of an account that no party hides, and by handle, the DID that it names and that claims it.
func (n *Net) Truth() map[string]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	truth := map[string]string{}
	for did, a := range n.accounts {
		if a.status != "" || a.relayStatus != "" || a.tombstoned {
			continue
		}
		if n.handles[a.handle] == did {
			truth[a.handle] = did
		}
		for collection, records := range a.collection {
			for rkey, record := range records {
				truth["at://"+did+"/"+collection+"/"+rkey] = string(record.cid)
			}
		}
	}
	return truth
}
