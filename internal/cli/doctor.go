package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/spf13/cobra"

	"endorsed/collector"
	"endorsed/internal/network"
	"endorsed/internal/record"
	"endorsed/internal/web/status"
	"endorsed/store"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check every dependency, and say how to fix each failure",
		Long: `Check the store, each Jetstream host or the firehose, Slingshot, PLC, the relay
and each labeler, with the settings that serve would use. It stores nothing. With
Redis, it warns if the commands, traffic or size will pass Upstash's free tier.`,
		Example: "  endorsed doctor\n  REDIS_URL=rediss://default:PASSWORD@host:6379 endorsed doctor --json",
		Args:    noArguments,
	}
	return reporting(cmd, newSettings(cmd, storeFlags, catalogFlags, networkFlags, streamFlags).diagnose, printDiagnosis)
}

type diagnosis struct {
	OK     bool      `json:"ok"`
	Checks []finding `json:"checks"`
}

// A finding is the result of one check.
type finding struct {
	Check string `json:"check"`
	OK    bool   `json:"ok"`
	// Warning is for what is in doubt, or works now and will not or will cost money.
	Warning bool `json:"warning,omitzero"`
	// Detail is what was seen, and Fix what to do about a failure or a warning.
	Detail string `json:"detail"`
	Fix    string `json:"mend,omitzero"`
}

func passed(check, detail string) finding { return finding{Check: check, OK: true, Detail: detail} }

// unless turns a finding into a failure if there is an error.
func (f finding) unless(err error, fix string) finding {
	if err != nil {
		f.OK, f.Detail, f.Fix = false, err.Error(), fix
	}
	return f
}

func (f finding) warnIf(doubtful bool, fix string) finding {
	if doubtful {
		f.Warning, f.Fix = true, fix
	}
	return f
}

func printDiagnosis(out io.Writer, d diagnosis) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	for _, f := range d.Checks {
		verdict := "ok"
		switch {
		case !f.OK:
			verdict = "FAIL"
		case f.Warning:
			verdict = "warn"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", verdict, f.Check, printable(f.Detail))
		if f.Fix != "" {
			fmt.Fprintf(table, "\t\tTo fix: %s\n", f.Fix)
		}
	}
}

// diagnose runs all checks at once, so that dead hosts cost one timeout between them.
func (s *settings) diagnose(ctx context.Context) (diagnosis, error) {
	const timeout = 15 * time.Second
	unfit := s.fitFirehose()
	client, labelers, err := s.connect()
	if err := errors.Join(s.selectApps(), err); err != nil {
		return diagnosis{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %s", timeout))
	defer cancel()
	probes := s.probes(client, labelers)
	findings := make([]finding, len(probes))
	var group sync.WaitGroup
	for i, p := range probes {
		group.Go(func() { findings[i] = p.run(ctx) })
	}
	ofStore := s.checkStore(ctx)
	group.Wait()
	if unfit != nil {
		findings = slices.Insert(findings, 1, passed("firehose", unfit.Error()).warnIf(true, addLocalFlags)) // after its own probe
	}
	findings = slices.Concat(ofStore, findings)
	if slices.ContainsFunc(findings, func(f finding) bool { return !f.OK }) {
		return diagnosis{Checks: findings}, errFinding
	}
	return diagnosis{OK: true, Checks: findings}, nil
}

// A probe checks one service, unless its host is empty.
type probe struct {
	check, host string
	ask         func(context.Context) error
	fix         string
}

func (s *settings) probes(client *network.Client, labelers []syntax.DID) (probes []probe) {
	if len(s.selected.Catalog.All) == 0 || len(s.jetstreamURLs) == 0 {
		s.jetstreamURLs = []string{""} // serve would follow none
	}
	for _, address := range s.jetstreamURLs {
		probes = append(probes, probe{"jetstream", hostOf(address), s.jetstream(address).Probe,
			"check that this --jetstream-url ends in " + v2Path + ", /subscribe or " + collector.FirehosePath +
				", as its server expects, and can be reached from here, or replace it"})
	}
	probes = append(probes,
		probe{"slingshot", hostOf(s.network.SlingshotURL), client.ProbeSlingshot,
			"check --slingshot-url, or make it empty: identities then come from PLC, more slowly"},
		probe{"plc", hostOf(s.network.PLCURL), client.ProbePLC,
			"check --plc-url: service tokens and labels cannot be verified without it"},
		probe{"relay", hostOf(s.network.RelayURL), client.ProbeRelay,
			"set --relay-url to a relay that has listReposByCollection or to a PDS, or make it empty and name authors with backfill --did"})
	for _, did := range labelers {
		probes = append(probes, probe{"labeler", string(did), s.labeler(client, did).Probe,
			"check that the DID is a labeler's, with an #atproto_labeler service that is up and signs as that DID with its #atproto_label key, or drop this --labeler"})
	}
	return probes
}

func (p probe) run(ctx context.Context) finding {
	if p.host == "" {
		return passed(p.check, "turned off")
	}
	err := p.ask(ctx)
	if err != nil {
		err = fmt.Errorf("%s: %w", p.host, err)
	}
	if errors.Is(err, collector.ErrSilent) {
		return passed(p.check, err.Error()).warnIf(true, "if it is a new PDS, make an account there; otherwise "+p.fix)
	}
	return passed(p.check, p.host+" answers").unless(err, p.fix)
}

// hostOf leaves out the password that a URL may hold.
func hostOf(address string) string {
	u, _ := url.Parse(address)
	return u.Host
}

func (s *settings) checkStore(ctx context.Context) []finding {
	if s.storeMustExist() != nil {
		return []finding{passed("store", "none yet; serve will make one in "+s.dataDir)}
	}
	opened, err := s.openStore()
	if errors.Is(err, store.ErrLocked) {
		return []finding{passed("store", s.dataDir+" is in use by a daemon")}
	}
	if err == nil {
		defer opened.Close()
		_, _, err = opened.Head(ctx)
	}
	format := fmt.Sprintf("can be read as format %d", store.Format)
	if err == nil && opened.Older() {
		format = fmt.Sprintf("will be migrated to format %d", store.Format)
	}
	if s.redisURL == "" && !s.requireRedis {
		return []finding{passed("store", s.dataDir+" "+format).unless(err, "check --data-dir, or import a backup into a new one")}
	}
	if err != nil {
		return []finding{passed("redis", "").unless(err, "check --redis-url (REDIS_URL), and that the server is up and can be reached from here")}
	}
	tls := "no TLS"
	if opened.UsesTLS() {
		tls = "TLS"
	}
	return append([]finding{
		passed("redis", fmt.Sprintf("%s (%s) %s", hostOf(s.redisURL), tls, format)),
		passed("scripts", "Redis runs the commit script").unless(opened.CheckScripts(ctx), "allow this user EVAL and EVALSHA on the keys under --key-prefix"),
		checkEviction(ctx, opened),
	}, checkCost(ctx, opened, time.Now())...)
}

func checkEviction(ctx context.Context, opened *store.Store) finding {
	policy, err := opened.Eviction(ctx)
	if err != nil {
		return passed("eviction", "Redis does not say; make sure that it is off")
	}
	if policy != "" {
		err = fmt.Errorf("maxmemory-policy is %s, which may drop keys of the index", policy)
	}
	return passed("eviction", "off").unless(err, "run CONFIG SET maxmemory-policy noeviction, or turn eviction off in the provider's console")
}

// checkCost compares the month so far, and the store's size, with the free tier.
func checkCost(ctx context.Context, opened *store.Store, now time.Time) []finding {
	commands, traffic, free := record.Spent(now), record.Traffic(now), status.FreeTier
	used, err := opened.Metadata(ctx, commands, traffic)
	if err != nil {
		return []finding{passed("cost", "").unless(err, "allow this user to read the keys under --key-prefix")}
	}
	size := passed("size", "Redis does not say")
	if bytes, err := opened.Size(ctx); err == nil {
		size = passed("size", fmt.Sprintf("%s; the free tier holds %s", megabytes(bytes), megabytes(free.Size))).
			warnIf(bytes > free.Size*8/10, "index fewer --apps, block the largest spammers, or move to a paid plan")
	}
	return []finding{
		forecast("commands", used[commands].Value, free.Commands, now, func(n int64) string { return fmt.Sprint(n) },
			"index fewer --apps, backfill less often, or move to a paid plan"),
		forecast("traffic", used[traffic].Value, free.Traffic, now, megabytes,
			"give the daemon a --cache-dir, run backfill and verify with --url, or move to a paid plan"),
		size,
	}
}

// forecast carries the month's rate on to its end.
func forecast(check string, used, free int64, now time.Time, show func(int64) string, fix string) finding {
	const leastElapsed = 0.1 // or one start on the first morning would look like a flood
	year, month, _ := now.UTC().Date()
	first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	elapsed := max(float64(now.Sub(first))/float64(first.AddDate(0, 1, 0).Sub(first)), leastElapsed)
	expected := int64(float64(used) / elapsed)
	detail := fmt.Sprintf("%s so far this month, and about %s by its end; the free tier has %s", show(used), show(expected), show(free))
	return passed(check, detail).warnIf(expected > free, fix)
}
