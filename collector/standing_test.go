package collector

import (
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/labeling"

	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

func TestALabelerWhoseLabelsAreAllRefusedShows(t *testing.T) {
	for cause, spoil := range map[string]func(*labeling.Label){
		"the source is another DID, " + someDID: func(label *labeling.Label) { label.SourceDID = someDID },
		"the signature does not match":          func(label *labeling.Label) { label.Val = "forged" },
	} {
		t.Run(cause, func(t *testing.T) {
			sink, server := sinkAt(), simnet.StartLabeler(t, labelerDID)
			l, _ := labelerTo(sink, server)
			l.pace.probe = 500 * time.Millisecond
			good := server.Sign(simnet.Label{URI: someDID, Val: "good"})
			bad := good
			spoil(&bad)
			faultAfter := func(labels ...labeling.Label) string {
				await(t, server.Publish(labels...), func() int64 { return l.Status().Cursor })
				return l.Status().Fault
			}
			start(t, l.Run)
			equal(t, "at first", true, strings.Contains(faultAfter(bad), cause))
			equal(t, "in a probe", true, strings.Contains(errorText(l.Probe(t.Context())), cause))
			equal(t, "the stored cursor", 0, sink.Meta(record.LabelCursor(labelerDID)))

			equal(t, "after a good one", "", faultAfter(good))
			equal(t, "after a stray one", "", faultAfter(bad))
			equal(t, "in a later probe", nil, l.Probe(t.Context()))
			equal(t, "after several", true, strings.Contains(faultAfter(bad, bad), cause))
			equal(t, "after a good one that is not for us", "", faultAfter(server.Sign(simnet.Label{URI: "https://fern.example/", Val: "good"})))
			equal(t, "the stored cursor", 5, sink.Meta(record.LabelCursor(labelerDID)))
		})
	}
}
