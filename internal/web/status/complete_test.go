package status

import (
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/collector"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
)

func TestEachLackIsNamedAndDegradesUnlessItsRepairIsOff(t *testing.T) {
	const labeler syntax.DID = "did:web:labels.example"
	now := time.Now().Truncate(time.Second)
	ago := func(d time.Duration) int64 { return now.Add(-d).UnixMicro() }
	for want, c := range map[string]struct {
		spoil    func(*node.Vitals)
		optional bool
	}{
		"":                          {func(*node.Vitals) {}, true},
		"discovery has had":         {func(v *node.Vitals) { v.Discovered = false }, true},
		"6 of 100 repos are unread": {func(v *node.Vitals) { v.Unread = 6 }, true},
		"lag of 10m0s":              {func(v *node.Vitals) { v.Cursor = ago(10 * time.Minute) }, true},
		"lag of 11m0s":              {func(v *node.Vitals) { v.HostLag = 2 * time.Minute }, true},
		"lag of 6h0m0s":             {func(v *node.Vitals) { v.Cursor, v.Began = 0, ago(6*time.Hour) }, true},
		string(labeler):             {func(v *node.Vitals) { v.Labelers[labeler] = ago(11 * time.Minute) }, false},
		"did:web:other.example":     {func(v *node.Vitals) { v.Own = []syntax.DID{"did:web:other.example"} }, false},
		"keys are being checked":    {func(v *node.Vitals) { v.Audited = false }, false},
		"lost rows":                 {func(v *node.Vitals) { v.Desynced = true }, false},
		"unfollowed":                {func(v *node.Vitals) { v.Unfollowed = []syntax.NSID{"com.example.post"} }, false},
	} {
		v := node.Vitals{Ready: true, Now: now}
		v.Repos, v.Discovered, v.Audited = record.Repos{Total: 100, Unread: 5, Unavailable: 30}, true, true
		v.Cursor, v.Labelers = ago(9*time.Minute), map[syntax.DID]int64{labeler: ago(9 * time.Minute)}
		c.spoil(&v)
		reasons, degraded := judge(v, collector.Connected, Repairs{Stream: true, Repos: true, Discovery: true})
		if len(reasons) != min(len(want), 1) || !strings.Contains(strings.Join(reasons, ""), want) {
			t.Errorf("got %q, want %q", reasons, want)
		}
		_, degradedAnyway := judge(v, Off, Repairs{})
		testkit.Equal(t, want+": degraded, with the repairs and without", []bool{degraded, degradedAnyway}, []bool{want != "", !c.optional})
	}
}
