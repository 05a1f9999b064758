package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func TestTheDefaultHostsBeginWithV2(t *testing.T) {
	var paths []string
	help := expect(t, nil, words("serve --help"), 0).Stdout
	for _, match := range regexp.MustCompile(`wss://[\w.-]+(/[\w./]+)`).FindAllStringSubmatch(help, -1) {
		paths = append(paths, match[1])
	}
	testkit.Equal(t, "paths", paths, []string{simnet.V2Path, simnet.V2Path, "/subscribe", "/subscribe", "/subscribe"})
}

func TestDoctorTellsAV2HostFromAV1HostBehindItsPath(t *testing.T) {
	frame := simnet.Identity(1_767_225_600_000_000, simnet.DID(1))
	expect(t, nil, words("doctor --jetstream-url "+simnet.StartJetstreamV2(t, frame).URL), 0, " answers")
	wrong := strings.Replace(simnet.StartJetstream(t, frame).URL, "/subscribe", simnet.V2Path, 1)
	expect(t, nil, words("doctor --jetstream-url "+wrong), 1, "another Jetstream version")
}

func TestALabelerThatSignsAsAnotherShows(t *testing.T) {
	network := pdsnet.New(t)
	labeler, label := declaredLabeler(t, network), simnet.Label{URI: simnet.DID(1), Val: "good"}
	labeler.SignAs(simnet.DID(98))
	labeler.Emit(label)
	flags, cause := append(network.Flags(), "--labeler", labeler.DID), "the source is another DID, "+simnet.DID(98)
	expect(t, nil, append(words("doctor"), flags...), 1, cause)

	daemon := testkit.Serve(t, nil, flags...).Ready()
	awaitHealth := func(want, fault string) {
		testkit.Eventually(t, func() error {
			var health status.Health
			err := daemon.Get("/health", &health)
			for _, got := range health.Labelers {
				if health.Status == want && got.Fault == fault {
					return nil
				}
			}
			return fmt.Errorf("got %+v, %w", health, err)
		})
	}
	awaitHealth("degraded", "its labels are refused, 1 in a row: "+cause)
	expect(t, nil, words("status --url "+daemon.URL), 0, cause)
	labeler.SignAs(labeler.DID)
	labeler.Emit(label)
	awaitHealth("ok", "")
}
