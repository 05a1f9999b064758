package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"endorsed/collector"
	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
)

func TestPrintableQuotesOnlyWhatCouldSteerATerminal(t *testing.T) {
	for text, want := range map[string]string{`café "a"`: `café "a"`, "\x1b[2J": `"\x1b[2J"`, "\x9b2J": `"\x9b2J"`} {
		testkit.Equal(t, "the text", printable(text), want)
	}
}

func TestAReportThatCannotBeWrittenIsAnError(t *testing.T) {
	reader, out := io.Pipe()
	reader.Close()
	for _, args := range [][]string{{}, {"--json"}} {
		cmd := versionCommand()
		cmd.SetOut(out)
		cmd.SetErr(io.Discard)
		cmd.SetArgs(args)
		if cmd.Execute() == nil {
			t.Errorf("with %v, the report was lost in silence", args)
		}
	}
}

func TestEveryFlagIsInOneGroupOfTheHelp(t *testing.T) {
	grouped, declared := map[string]int{}, map[string]int{}
	for _, group := range flagGroups {
		for name := range strings.FieldsSeq(group.names) {
			grouped[name]++
		}
	}
	root := rootCommand()
	for _, cmd := range append(root.Commands(), root) {
		cmd.InitDefaultHelpFlag()
		cmd.InitDefaultVersionFlag()
		for _, each := range append(cmd.Commands(), cmd) {
			each.Flags().VisitAll(func(flag *pflag.Flag) { declared[flag.Name] = 1 })
		}
	}
	testkit.Equal(t, "the flags in groups", grouped, declared)
}

// parses expects each good text to give its value, and each bad one an error that shows the forms.
func parses[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		got, err := parse(text)
		testkit.Must(t, err)
		testkit.Equal(t, text, got, want)
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil || !strings.Contains(err.Error(), "such as") {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestTheFormsOfDurationsSizesAndAddresses(t *testing.T) {
	const day = 24 * time.Hour
	parses(t, parseDuration, map[string]time.Duration{
		"7d": 7 * day, "2w": 14 * day, "1.5d": 36 * time.Hour, "1w1d12h": 8*day + 12*time.Hour, "168h": 7 * day, "90m": 90 * time.Minute, "0": 0, "0d": 0,
	}, "", "7", "d", "7 days", "-1d", "-1h", "1y", "1.2.3d", "999999d")
	parses(t, parseSize, map[string]int{
		"64MiB": 64 << 20, "64 mib": 64 << 20, "64Mi": 64 << 20, "500KB": 500_000, "500k": 500_000, "1.5GB": 1_500_000_000, "1TiB": 1 << 40,
		"12B": 12, "33554432": 32 << 20, "0x400": 1024, "1_000": 1000, "0": 0, "0MB": 0,
	}, "", "MiB", "-1", "-1MB", "64iB", "64XB", "0.1B", "99999999TB", "1e3")
	parses(t, parseAddress, map[string]string{
		"3000": "127.0.0.1:3000", "0": "127.0.0.1:0", ":3000": ":3000", "localhost:3000": "localhost:3000", "[::1]:3000": "[::1]:3000", ":http": ":http",
	}, "", "localhost", "70000", "-1", "127.0.0.1", "localhost:", "http://localhost:3000", "::1")
}

func TestHTTPIsNeverAssumedForAnotherMachine(t *testing.T) {
	for _, url := range []string{"daemon.example:8080", "192.0.2.1:8080", "localhost.example:8080", "daemon.example"} {
		if s := (settings{url: url}); s.checkDaemonURL() == nil {
			t.Errorf("%s became %s", url, s.url)
		}
	}
}

func parsed(t *testing.T, args string, sets ...func(*settings, *pflag.FlagSet)) *settings {
	s := newSettings(&cobra.Command{}, sets...)
	testkit.Must(t, s.flags.Parse(strings.Fields(args)))
	return s
}

func TestTheDefaultLimitsAreTheWriters(t *testing.T) {
	testkit.Equal(t, "the limits", parsed(t, "", limitFlags).limits, ingest.DefaultLimits)
}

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
		s := parsed(t, "--jetstream-url "+c.args, networkFlags, streamFlags)
		lacks := fmt.Sprint(s.fitFirehose())
		if s.network.RelayURL != c.relay || s.network.SlingshotURL != c.slingshot || !strings.Contains(lacks, c.lacks) {
			t.Errorf("%s: got %+v, %s", c.args, s.network, lacks)
		}
	}
}

func TestACommandGivesUpOnAStoreThatKeepsItWaiting(t *testing.T) {
	for reason, args := range map[string][]string{
		"Redis is full":     {"--maxmemory", "1"},
		"loading the index": {"--user", "default", "on", "nopass", "~*", "+@all", "-scan"},
		"Redis is away":     nil,
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			redis := testkit.StartRedis(t, args...)
			s := parsed(t, "--apps atfund --redis-url "+redis.URL, indexFlags)
			s.dataDir, s.patience = t.TempDir(), time.Second
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := s.runNode(ctx, node.Config{}, func(ctx context.Context, n *node.Node) error {
				if args == nil {
					redis.Stop()
				}
				// A store's first commit is exempt from maxmemory.
				return errors.Join(n.Commit(ctx, record.Enqueue{DID: "did:web:a.example"}), n.Commit(ctx, record.Enqueue{DID: "did:web:b.example"}))
			})
			if err == nil || !strings.HasPrefix(err.Error(), "gave up") || !strings.Contains(err.Error(), reason) {
				t.Errorf("got %v", err)
			}
		})
	}
}
