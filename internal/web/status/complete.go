package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"endorsed/collector"
	"endorsed/internal/node"
	"endorsed/internal/record"
)

// Repairs are those that the operator has left on. An index that lacks another is incomplete, but not degraded.
type Repairs struct{ Stream, Repos, Discovery bool }

// Complete is the one signal, of which Health.Incomplete has the reasons.
func Complete(v node.Vitals, stream collector.State) bool {
	reasons, _ := judge(v, stream, Repairs{})
	return reasons == nil
}

// judge returns each reason why an index is not complete, and whether any of them is being repaired.
func judge(v node.Vitals, stream collector.State, repairs Repairs) (reasons []string, repairing bool) {
	lack := func(repaired bool, reason string) {
		reasons, repairing = append(reasons, reason), repairing || repaired
	}
	if !v.Ready || v.Desynced {
		lack(true, "the index is being loaded, or its store has lost rows")
	}
	if v.Unfollowed != nil {
		lack(true, "some collections are unfollowed")
	}
	for _, did := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clip(v.Own), maps.Keys(v.Labelers))))) {
		if !v.Heard(did, v.Now.UnixMicro()) {
			lack(true, fmt.Sprintf("the labeler %s is away or has not caught up", did))
		}
	}
	if stream == collector.Replaying {
		lack(true, "the replay's file is not read yet")
	}
	if stream == collector.Replaying || stream == collector.Done { // a file is its own whole network
		return reasons, repairing
	}
	if !v.Discovered {
		lack(repairs.Discovery, "discovery has had no answer since the last gap")
	}
	if !v.FewUnread() {
		lack(repairs.Repos, fmt.Sprintf("%d of %d repos are unread", v.Unread, v.Total))
	}
	if v.Read() && !v.Audited {
		lack(true, "the public keys are being checked")
	}
	since := cmp.Or(v.Cursor, v.Began)
	if lag := v.Now.Sub(time.UnixMicro(since)) + v.HostLag; since != 0 && lag >= record.Late {
		lack(repairs.Stream, fmt.Sprintf("the stream has a lag of %s", lag.Round(time.Second)))
	}
	return reasons, repairing
}
