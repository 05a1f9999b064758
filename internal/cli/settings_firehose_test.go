package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"endorsed/collector"
	"endorsed/internal/testing/testkit"
)

func TestAFirehoseChangesOnlyTheDefaultsThatCannotFitIt(t *testing.T) {
	const slingshot, local = "https://slingshot.microcosm.blue", "ws://localhost:2583" + collector.FirehosePath
	for _, c := range []struct{ args, relay, slingshot, lacks string }{
		{"ws://localhost:6008/subscribe", "https://relay1.us-east.bsky.network", slingshot, "<nil>"},
		{"wss://pds.example/base" + collector.FirehosePath + "/?cursor=1", "https://pds.example/base", slingshot, "<nil>"},
		{local, "http://localhost:2583", "", "without --allow-private-network"},
		{"wss://127.0.0.1" + collector.FirehosePath, "https://127.0.0.1", "", "without --allow-private-network"},
		{local + " --allow-private-network", "http://localhost:2583", "", "without --plc-url"},
		{local + " --allow-private-network --plc-url http://p --relay-url= --slingshot-url http://s", "", "http://s", "<nil>"},
	} {
		var s serveSettings
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		s.network.flags(flags)
		s.streams.flags(flags)
		testkit.Must(t, flags.Parse(strings.Fields("--jetstream-url "+c.args)))
		lacks := fmt.Sprint(s.network.suit(s.streams.firehose(), flags))
		if s.network.RelayURL != c.relay || s.network.SlingshotURL != c.slingshot || !strings.Contains(lacks, c.lacks) {
			t.Errorf("%s: got %+v, %s", c.args, s.network.Config, lacks)
		}
	}
}
