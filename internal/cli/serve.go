package cli

import (
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"endorsed/api"
	"endorsed/internal/apps/certified"
)

const defaultListen = "127.0.0.1:8080"

type serveSettings struct {
	node    nodeSettings
	network networkSettings
	streams streamSettings

	listen, replay, serviceDID string
	readOnly, autoBackfill     bool
	backfillEvery              time.Duration
	reasons                    []string
	api                        api.Config
	offline                    bool // a replay that was given nothing to dial
	temporary                  bool // a replay that was given no --data-dir
}

func serveVerb() *cobra.Command {
	var s serveSettings
	verb := &cobra.Command{
		Use:   "serve",
		Short: "Follow the network and answer over HTTP",
		Example: `  endorsed serve
  endorsed serve --apps atfund
  REDIS_URL=rediss://default:PASSWORD@host:6379 endorsed serve --listen :8080
  endorsed serve --replay examples/stream.jsonl`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usage("unexpected argument %q: serve takes only flags, and a switch is turned off as in --auto-backfill=false", args[0])
			}
			return nil
		},
		RunE: func(verb *cobra.Command, _ []string) error {
			if err := s.check(verb.Flags()); err != nil {
				return err
			}
			return s.node.blame(s.serve(verb.Context()))
		},
	}
	f := verb.Flags()
	s.node.flags(f)
	s.network.flags(f)
	s.streams.flags(f)
	f.StringVar(&s.listen, "listen", defaultListen, "`address` to answer on (PORT=n means :n)")
	f.StringVar(&s.replay, "replay", "", "read events from a `file` of JSON lines, into a temporary store unless one is named, and dial no service that is not named")
	f.BoolVar(&s.readOnly, "read-only", false, "be a replica: follow the store's change log, not the network")
	f.BoolVar(&s.autoBackfill, "auto-backfill", true, "repair gaps from people's PDSes unasked")
	f.DurationVar(&s.backfillEvery, "backfill-every", 7*24*time.Hour, "time between full automatic backfills; 0 for none")
	f.StringVar(&s.api.AdminToken, "admin-token", "", "bearer `token` that turns the admin routes on")
	f.StringVar(&s.serviceDID, "service-did", "", "our `DID`, as the audience of service tokens; turns notifications on")
	f.StringSliceVar(&s.reasons, "notification-reasons", nil, "give only these `reasons` (default all)")
	f.IntVar(&s.api.RateLimit.PerMinute, "rate-limit", 0, "most `requests` a minute from one address; 0 for no limit")
	f.StringVar(&s.api.RateLimit.Bypass, "rate-limit-bypass", "", "`secret`, in X-RateLimit-Bypass, that exempts a request from the limits on one address")
	f.StringVar(&s.api.RateLimit.AddressHeader, "client-ip-header", "", "`header` in which your proxy gives the client's address")
	return verb
}

func (s *serveSettings) check(flags *pflag.FlagSet) (err error) {
	switch {
	case s.readOnly && s.node.redisURL == "":
		return usage("--read-only needs --redis-url (REDIS_URL): the embedded store has one process")
	case s.readOnly && s.replay != "":
		return usage("--read-only cannot --replay")
	case s.api.RateLimit.PerMinute < 0 || s.backfillEvery < 0:
		return usage("--rate-limit and --backfill-every cannot be negative")
	}
	if s.serviceDID != "" {
		s.api.ServiceDID, err = parseDID(s.serviceDID)
		if err != nil {
			return usage("--service-did: %w", err)
		}
	}
	s.api.Reasons = tidy(s.reasons)
	for _, reason := range s.api.Reasons {
		if !slices.Contains(certified.Reasons, certified.Reason(reason)) {
			return usage("--notification-reasons: %q is not one of %v", reason, certified.Reasons)
		}
	}
	if s.replay == "" {
		if err := s.network.suit(s.streams.firehose(), flags); err != nil {
			slog.Warn("repos and handles may not be read", "reason", err, "mend", addLocalFlags)
		}
		return nil
	}
	if _, err := os.Stat(s.replay); err != nil {
		return usage("--replay: %w", err)
	}
	s.temporary = !flags.Changed("data-dir")
	s.offline = !s.autoBackfill || !flags.Changed("auto-backfill")
	for flag, address := range s.network.services() {
		if !flags.Changed(flag) {
			*address = ""
		}
		s.offline = s.offline && *address == ""
	}
	return nil
}
