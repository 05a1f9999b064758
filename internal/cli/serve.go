package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"endorsed/api"
	"endorsed/collector"
	"endorsed/internal/apps/certified"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/web/status"
	"endorsed/store"
)

// A daemon is the command serve.
type daemon struct {
	*settings
	replay, serviceDID     string
	readOnly, autoBackfill bool
	backfillEvery          time.Duration
	api                    api.Config
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Follow the network and answer over HTTP",
		Long: `Follow the network, store the records of the chosen apps and lexicons, and
answer over HTTP. The status page is at /, the GraphQL explorer at /explorer,
and the list of routes at /openapi.json.

With --replay, the store is temporary unless you name one, and no service is
dialled unless you name it. A store that has followed a stream is refused, since
the file would move its cursor past live events.`,
		Example: `  endorsed serve --replay examples/stream.jsonl
  endorsed serve --apps bsky --lexicons ./lexicons --listen 3000
  REDIS_URL=rediss://default:PASSWORD@host:6379 PORT=8080 endorsed serve --apps atfund`,
		Args: onlyFlags("serve takes only flags, and a switch is turned off as in --auto-backfill=false"),
	}
	d, f := daemon{settings: newSettings(cmd, indexFlags, limitFlags, networkFlags, streamFlags)}, cmd.Flags()
	parsedVar(f, &d.listen, parseAddress, "listen", defaultListen, "`address` to answer on: 3000 for this machine only, "+
		"or :3000 for every interface (also PORT=3000)")
	f.StringVar(&d.replay, "replay", "", "read Jetstream events from a `file` of JSON lines instead of the network, then keep serving")
	f.BoolVar(&d.readOnly, "read-only", false, "be a replica: follow the store's change log, not the network")
	f.BoolVar(&d.autoBackfill, "auto-backfill", true, "read repos from their PDSes whenever records may be missing")
	parsedVar(f, &d.backfillEvery, parseDuration, "backfill-every", "7d", "`time` between full backfills, such as 12h or 2w; 0 for none")
	f.StringVar(&d.api.AdminToken, "admin-token", "", "bearer `token` that turns the admin routes on, for commands with --url")
	f.StringVar(&d.serviceDID, "service-did", "", "this service's `DID`, as the audience of service tokens; turns notifications on")
	f.StringSliceVar(&d.api.Reasons, "notification-reasons", nil,
		"give only these `reasons`: "+strings.Join(texts(certified.Reasons), ", ")+" (default all)")
	parsedVar(f, &d.api.RateLimit.PerMinute, parseCount, "rate-limit", "0", "most `requests` a minute from one address (default no limit)")
	f.StringVar(&d.api.RateLimit.Bypass, "rate-limit-bypass", "", "`secret`, in X-RateLimit-Bypass, that exempts a request from the limits on one address")
	f.StringVar(&d.api.RateLimit.AddressHeader, "client-ip-header", "",
		"`header` whose last entry is the client's address; set it only behind a proxy that writes it")
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := d.check(); err != nil {
			return err
		}
		return d.blameSetting(d.run(cmd.Context()))
	}
	return cmd
}

// check refuses flags that do not fit together, and fits the defaults to a replay or a firehose.
func (d *daemon) check() (err error) {
	switch {
	case d.readOnly && d.redisURL == "":
		return usage("--read-only needs --redis-url (REDIS_URL): a file store has one process")
	case d.readOnly && d.replay != "":
		return usage("--read-only cannot --replay")
	case d.serviceDID != "":
		if d.api.ServiceDID, err = parseDID(d.serviceDID); err != nil {
			return usage("--service-did: %w", err)
		}
	}
	d.api.Reasons = tidy(d.api.Reasons)
	for _, reason := range d.api.Reasons {
		if !slices.Contains(certified.Reasons, certified.Reason(reason)) {
			return usage("--notification-reasons: %q is not one of %v", reason, certified.Reasons)
		}
	}
	if d.replay == "" {
		if err := d.fitFirehose(); err != nil {
			slog.Warn("repos and handles may not be read", "reason", err, "fix", addLocalFlags)
		}
		return nil
	}
	if _, err := os.Stat(d.replay); err != nil {
		return usage("--replay: %w", err)
	}
	for flag, address := range d.services() {
		if !d.flags.Changed(flag) {
			*address = ""
		}
	}
	return nil
}

// offline reports whether this is a replay that was given nothing to dial.
func (d *daemon) offline() bool {
	backfills := d.autoBackfill && d.flags.Changed("auto-backfill")
	return d.replay != "" && !backfills && cmp.Or(d.network.SlingshotURL, d.network.PLCURL, d.network.RelayURL) == ""
}

// run wires the sources into the node, and the node into the API.
func (d *daemon) run(ctx context.Context) error {
	if d.replay != "" && !d.flags.Changed("data-dir") {
		dir, err := os.MkdirTemp("", "endorsed-replay-")
		if err != nil {
			return usage("--replay has no temporary folder, so name one with --data-dir: %w", err)
		}
		defer os.RemoveAll(dir)
		d.dataDir = dir
	}
	client, labelers, err := d.connect()
	if err := errors.Join(d.selectApps(), err); err != nil {
		return err
	}
	opened, err := d.openStore()
	if err != nil {
		return err
	}
	defer opened.Close()
	n, err := d.openDaemonNode(ctx, opened, labelers)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", d.listen)
	if err != nil {
		return usage("--listen: %w", err)
	}
	defer listener.Close()
	d.url = localURL(listener.Addr().String())
	if d.redisURL == "" {
		_ = os.WriteFile(d.addressFile(), []byte(listener.Addr().String()), 0o600)
		defer os.Remove(d.addressFile())
	}

	d.api.Node, d.api.Apps, d.api.Network = n, d.selected.Apps, client
	d.api.Version, d.api.StoreID = version(), d.storeID()
	d.api.Repairs = status.Repairs{Stream: d.readOnly, Repos: d.autoBackfill, Discovery: d.autoBackfill && client.HasRelay()}
	var loops []loop
	if !d.readOnly {
		loops = d.writers(n, labelers)
	}
	slog.Info("listening; open the URL for the status page and the GraphQL explorer", "url", d.url, "version", version())

	err = together(
		func(ctx context.Context) error { return api.Serve(ctx, listener, d.api) },
		func(ctx context.Context) error { return n.Run(ctx, together(loops...)) },
	)(ctx)
	if err != nil && ctx.Err() != nil {
		// Asked to stop while the store was away. The cursor has not passed what was left.
		slog.Warn("stopped", "reason", err)
		return nil
	}
	return err
}

func (d *daemon) openDaemonNode(ctx context.Context, opened *store.Store, labelers []syntax.DID) (*node.Node, error) {
	config := node.Config{Role: node.Leader, Labelers: labelers}
	switch {
	case d.readOnly:
		// A replica may serve other apps than the store's, and starts while Redis is away.
		config.Role = node.Reader
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if stored, err := d.storedChoice(ctx, opened); err == nil && stored != nil {
			_ = d.adopt(*stored) // or else the flags stand
		}
	case d.replay != "":
		config.Accept = func(ctx context.Context) error { return mustNotHaveFollowed(ctx, opened) }
		// This spares a load. A store that is away now is checked when it returns.
		if err := config.Accept(ctx); errors.Is(err, errFollowed) {
			return nil, err
		}
	}
	return d.openNode(opened, config)
}

var errFollowed = usage("--replay: this store has followed a stream; name another with --data-dir or --key-prefix, or none for a temporary one")

// mustNotHaveFollowed looks for the metadata that a replay never writes.
func mustNotHaveFollowed(ctx context.Context, opened *store.Store) error {
	meta, err := opened.Metadata(ctx, record.Began, record.CursorHost)
	if meta[record.Began].Value != 0 || meta[record.CursorHost].Value != 0 {
		return errFollowed
	}
	return err
}

// A loop runs until its context ends or it is done. The node runs it again after a reload.
type loop = func(context.Context) error

// together runs loops until ctx ends or one of them fails.
func together(loops ...loop) loop {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, run := range loops {
			group.Go(func() error { return run(ctx) })
		}
		<-ctx.Done()
		return group.Wait()
	}
}

// writers returns every loop that writes, and shows the state of each to the API.
func (d *daemon) writers(n *node.Node, labelers []syntax.DID) []loop {
	loops := []loop{n.Housekeep, n.ReviewLabels}
	switch {
	case d.replay != "":
		replay := &collector.Replay{Path: d.replay, Sink: n, Skips: n.Skips}
		d.api.Stream = replay.Status
		loops = append(loops, func(ctx context.Context) error { return d.runReplay(ctx, replay, n) })
	case len(d.jetstreamURLs) > 0 && len(n.Index.Catalog.All) > 0: // to ask for no collection is to ask for all
		stream := d.jetstream(d.jetstreamURLs...)
		stream.Sink, stream.Skips, d.api.Repairs.Stream = n, n.Skips, true
		loops, d.api.Stream = append(loops, stream.Run), stream.Status
	case d.autoBackfill:
		loops = append(loops, n.Begin)
	}
	for _, did := range labelers {
		labeler := d.labeler(d.api.Network, did)
		labeler.Sink, labeler.Skips = n, n.Skips
		loops, d.api.Labelers = append(loops, labeler.Run), append(d.api.Labelers, labeler)
	}
	d.api.Backfill = d.runner(n, d.api.Network)
	if !d.offline() {
		loops = append(loops, func(ctx context.Context) error { return d.api.Backfill.Serve(ctx, d.autoBackfill, d.backfillEvery) })
	}
	return loops
}

func (d *daemon) runReplay(ctx context.Context, replay *collector.Replay, n *node.Node) error {
	if err := replay.Run(ctx); err != nil || replay.Status().State != collector.Done {
		return err
	}
	records, skipped := sum(index.Read(n.Index, (*index.Snapshot).Counts)), n.Skips.Counts()
	if count := skipped["collection_not_indexed"]; count > 0 {
		slog.Warn("some records are of collections that are not indexed; give their --lexicons or --apps", "records", count)
	}
	slog.Info("the file is read and stored", "file", d.replay, "records", records, "skipped", sum(skipped), "open", d.url)
	return nil
}

func sum[K comparable, N int | int64](counts map[K]N) (total N) {
	for _, count := range counts {
		total += count
	}
	return total
}
