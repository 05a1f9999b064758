package cli

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/apps/semble"
	"endorsed/internal/ingest"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/store"
)

// settings has the values of the flags that commands share. Each command has its own, in which
// the flags that it does not declare stay zero. A flag's value comes from the command line, or else
// from its variable, or else from its default. A new flag also needs a group in flagGroups.
type settings struct {
	flags    *pflag.FlagSet
	patience time.Duration // with the store

	redisURL, dataDir, cacheDir, keyPrefix string
	requireRedis                           bool

	choice       app.Choice
	semblePrefix string
	selected     app.Selection  // what the choice comes to, after selectApps
	exported     *record.Choice // that of an export, for a store that has none
	limits       ingest.Limits

	network                    network.Config
	profiles                   bool
	jetstreamURLs, labelerDIDs []string

	listen, url, adminToken string
}

// newSettings declares some sets of flags on a command.
func newSettings(cmd *cobra.Command, sets ...func(*settings, *pflag.FlagSet)) *settings {
	s := &settings{flags: cmd.Flags(), patience: patience}
	for _, declare := range sets {
		declare(s, s.flags)
	}
	return s
}

func storeFlags(s *settings, f *pflag.FlagSet) {
	f.StringVar(&s.redisURL, "redis-url", "", "redis:// or rediss:// `URL` of the store (also REDIS_URL), "+
		"with any of go-redis's options, or a Node client's tls, username and password")
	f.StringVar(&s.dataDir, "data-dir", "endorsed-data", "`folder` for the index, and for a file store if there is no Redis; "+
		"on the command line it overrules REDIS_URL, unless --require-redis is there too")
	f.StringVar(&s.keyPrefix, "key-prefix", store.DefaultPrefix, "`prefix` of every Redis key, public ones too")
	f.BoolVar(&s.requireRedis, "require-redis", false, "fail instead of using a file store")
}

func catalogFlags(s *settings, f *pflag.FlagSet) {
	f.StringSliceVar(&s.choice.Apps, "apps", app.Names(apps.All(semble.Prefix)), "built-in `apps` to run, or "+app.None)
	f.Lookup("apps").DefValue = strings.Join(s.choice.Apps, ",")
	f.StringArrayVar(&s.choice.Lexicons, "lexicons", nil, "`folder` or file of your own lexicons, which add or replace collections; repeatable")
	f.StringSliceVar(&s.choice.Collections, "collections", nil,
		"index only these record types of --lexicons: `NSIDs` or prefix.* (default all but Bluesky's and com.atproto.*)")
	f.StringSliceVar(&s.choice.KnownOnly, "known-only", nil, "keep these collections only for authors known through another: `NSIDs` or prefix.*")
	f.StringVar(&s.semblePrefix, "semble-prefix", semble.Prefix, "`prefix` of Semble's NSIDs, such as "+semble.Prefix+".dev")
}

func indexFlags(s *settings, f *pflag.FlagSet) {
	storeFlags(s, f)
	catalogFlags(s, f)
	f.StringVar(&s.cacheDir, "cache-dir", "", "`folder` for the index, which takes about 1 KB a record (default cache in --data-dir)")
}

func limitFlags(s *settings, f *pflag.FlagSet) {
	usual := ingest.DefaultLimits
	parsedVar(f, &s.limits.Records, parseCount, "author-max-records", strconv.Itoa(usual.Records),
		"largest `number` of records, counting those deleted in the last 72 hours")
	parsedVar(f, &s.limits.Bytes, parseSize, "author-max-bytes", fmt.Sprint(usual.Bytes>>20, "MiB"),
		"largest `size` of those records, such as 500KB or 1GiB")
	parsedVar(f, &s.limits.Commands, parseCount, "author-max-commands", strconv.Itoa(usual.Commands),
		"largest `number` of Redis commands in a UTC month; 0 also lifts the limit on traffic")
}

func networkFlags(s *settings, f *pflag.FlagSet) {
	f.StringVar(&s.network.SlingshotURL, "slingshot-url", "https://slingshot.microcosm.blue", "`URL` of a cache of identities, which is asked first")
	f.StringVar(&s.network.PLCURL, "plc-url", "https://plc.directory", "`URL` of the did:plc directory")
	f.StringVar(&s.network.RelayURL, "relay-url", "https://relay1.us-east.bsky.network",
		"`URL` of a relay or PDS that lists authors; with a PDS's firehose, that PDS is the default")
	f.BoolVar(&s.network.AllowPrivate, "allow-private-network", false, "permit http and private addresses in DID documents")
	f.BoolVar(&s.profiles, "bsky-profile-backfill", true, "fetch each account's Bluesky profile once (also BSKY_PROFILE_BACKFILL_ENABLED)")
}

const v2Path = "/xrpc/network.bsky.jetstream.subscribeEvents"

func streamFlags(s *settings, f *pflag.FlagSet) {
	public := []string{
		"wss://jetstream.us-east.bsky.network" + v2Path, "wss://jetstream.us-west.bsky.network" + v2Path,
		"wss://jetstream1.us-east.bsky.network/subscribe", "wss://jetstream2.us-east.bsky.network/subscribe", "wss://jetstream.us-west.bsky.network/subscribe",
	}
	f.StringSliceVar(&s.jetstreamURLs, "jetstream-url", public, "full `URL` of a Jetstream, repeated for failover, or of one PDS's firehose; "+
		"its path chooses the protocol, and filters in its query apply")
	f.Lookup("jetstream-url").DefValue = strings.Join(public, ",\n")
	f.StringSliceVar(&s.labelerDIDs, "labeler", nil, "`DID` of a labeler to follow and trust, on a replica too; repeatable")
}

// parsedVar declares a flag whose default is written, and shown in the help, as a user would type it.
func parsedVar[T any](f *pflag.FlagSet, into *T, parse func(string) (T, error), name, usual, help string) {
	*into, _ = parse(usual)
	f.Func(name, help, func(text string) (err error) {
		*into, err = parse(strings.TrimSpace(text))
		return err
	})
	f.Lookup(name).DefValue = usual
}

func parseCount(text string) (int, error) {
	count, err := strconv.ParseInt(text, 0, 0)
	if err != nil || count < 0 {
		return 0, errors.New("must be an integer, 0 or more")
	}
	return int(count), nil
}

var sizeForm = regexp.MustCompile(`^(\d*\.?\d+) ?(?:([kmgt])(i?))?b?$`)

// parseSize counts KB and its like in powers of 1,000, and KiB and its like in powers of 1,024.
func parseSize(text string) (int, error) {
	if bytes, err := parseCount(text); err == nil {
		return bytes, nil
	}
	if parts := sizeForm.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		size, _ := strconv.ParseFloat(parts[1], 64)
		base := map[string]float64{"": 1000, "i": 1024}[parts[3]]
		size = math.Round(size * math.Pow(base, float64(strings.IndexAny("kmgt", parts[2])+1)))
		if size < math.MaxInt && (size > 0 || strings.Trim(parts[1], "0.") == "") { // rounding must not lift a limit
			return int(size), nil
		}
	}
	return 0, errors.New("must be a size such as 64MiB, 500KB or 1.5GB, or a number of bytes")
}

var daysOrWeeks = regexp.MustCompile(`\d*\.?\d+[dw]`)

// parseDuration adds days and weeks to Go's units.
func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(daysOrWeeks.ReplaceAllStringFunc(text, func(part string) string {
		count, _ := strconv.ParseFloat(part[:len(part)-1], 64)
		return fmt.Sprintf("%fh", count*map[byte]float64{'d': 24, 'w': 7 * 24}[part[len(part)-1]])
	}))
	if err != nil || duration < 0 {
		return 0, errors.New("must be a duration such as 2w, 7d, 12h, 1h30m or 45s, or 0")
	}
	return duration, nil
}

const defaultListen = "127.0.0.1:8080"

// parseAddress keeps a bare port on loopback, as the default is, so that it never opens a daemon to others.
func parseAddress(text string) (string, error) {
	if !strings.Contains(text, ":") && strings.Trim(text, "0123456789") == "" {
		text = "127.0.0.1:" + text
	}
	_, port, _ := net.SplitHostPort(text)
	if _, err := net.LookupPort("tcp", port); err != nil || port == "" {
		return "", errors.New("must be a port such as 3000, an address such as localhost:3000, or :3000 for every interface")
	}
	return text, nil
}

// plainNames are the variables that platforms and consumers already set.
var plainNames = map[string]string{
	"redis-url":             "REDIS_URL",
	"bsky-profile-backfill": "BSKY_PROFILE_BACKFILL_ENABLED",
	"listen":                "PORT",
}

// readEnvironment sets each flag that the command line left alone. Such a flag is Changed
// afterwards, but FlagSet.Visit passes it by, which is how inDaemon tells the two apart.
func readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	typedURL := flags.Changed("url")
	// A REDIS_URL left in the shell must not send an experiment to the real store.
	required, _ := flags.GetBool("require-redis")
	redisURL, _ := flags.GetString("redis-url")
	inFile := flags.Changed("data-dir") && !required && redisURL == ""
	flags.VisitAll(func(flag *pflag.Flag) {
		overruled := typedURL && flag.Annotations[localOnly] != nil || inFile && (flag.Name == "redis-url" || flag.Name == "require-redis")
		if flag.Changed || flag.Name == "help" || flag.Name == "version" || overruled {
			return
		}
		name := "ENDORSED_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value, set := os.LookupEnv(name)
		if plain := plainNames[flag.Name]; value == "" && os.Getenv(plain) != "" {
			name, value, set = plain, os.Getenv(plain), true
		}
		// An empty URL turns a service off. Any other empty variable is as good as unset.
		value = strings.TrimSpace(value)
		if !set || value == "" && !strings.HasSuffix(flag.Name, "-url") {
			return
		}
		if name == "PORT" {
			if _, err := strconv.ParseUint(value, 10, 16); err != nil {
				errs = append(errs, usage("PORT must be a port such as 3000, not %q", value))
				return
			}
			value = ":" + value
		}
		if err := flag.Value.Set(value); err != nil {
			errs = append(errs, usage("%s, which sets --%s: %w", name, flag.Name, err))
		}
		flag.Changed = true
	})
	return errors.Join(errs...)
}

// tidy drops the spaces, blanks and repeats of a list as people type it.
func tidy(list []string) (kept []string) {
	for _, item := range list {
		item = strings.TrimSpace(item)
		if item != "" && !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// flagGroups puts the flags of every command in the order of its help.
var flagGroups = []struct{ title, names string }{
	{"Common flags", "replay did dids-file follows-of discover dry-run allow-failures json lexicons apps listen redis-url data-dir"},
	{"A running daemon", "url admin-token"},
	{"The store", "key-prefix require-redis cache-dir read-only"},
	{"What is indexed", "collections known-only semble-prefix labeler"},
	{"Backfills", "auto-backfill backfill-every bsky-profile-backfill"},
	{"The network (an empty URL turns its service off)", "jetstream-url relay-url plc-url slingshot-url allow-private-network"},
	{"Limits on each author (0 for none)", "author-max-records author-max-bytes author-max-commands"},
	{"Limits on each client", "rate-limit rate-limit-bypass client-ip-header"},
	{"Certified's notifications", "service-did notification-reasons"},
	{"Logs and help", "log-level log-format no-descriptions version help"},
}

const helpFooter = `Every flag is also a variable, so --log-level is ENDORSED_LOG_LEVEL. A flag wins over
its variable. Lists take commas, and a switch is turned off with =false.

Exit codes: 0 success, 1 a difference or failure was found, 2 a wrong setting or a
missing or unusable store, 3 the command could not finish.
`

// printUsage uses no template, since text/template keeps the linker from dropping 8 MB of unused methods.
func printUsage(cmd *cobra.Command) error {
	out := cmd.OutOrStderr()
	if cmd.HasSubCommands() {
		fmt.Fprintf(out, "Usage:\n  %s COMMAND [flags]\n\nCommands, each with its own --help:\n", cmd.CommandPath())
	} else {
		fmt.Fprintf(out, "Usage:\n  %s\n", cmd.UseLine())
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(out, "  %-12s%s\n", sub.Name(), sub.Short)
		}
	}
	if cmd.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", cmd.Example)
	}
	for _, group := range flagGroups {
		heading := "\n" + group.title + ":\n"
		for name := range strings.FieldsSeq(group.names) {
			if flag := cmd.Flag(name); flag != nil {
				fmt.Fprint(out, heading, describe(flag))
				heading = ""
			}
		}
	}
	_, err := fmt.Fprint(out, "\n", helpFooter)
	return err
}

// describe wraps a flag's help in a column of its own.
func describe(flag *pflag.Flag) (text string) {
	const indent, width = 34, 100
	value, help := pflag.UnquoteUsage(flag)
	words := strings.Fields(help)
	if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
		words = append(words, strings.Split("(default "+flag.DefValue+")", "\n")...)
	}
	line := fmt.Sprintf("%-*s", indent-1, "  --"+flag.Name+" "+strings.ToUpper(value))
	for _, word := range words {
		if len(line)+len(word) >= width {
			text, line = text+line+"\n", strings.Repeat(" ", indent-1)
		}
		line += " " + word
	}
	return text + line + "\n"
}

// connect checks the settings of the network, and returns a client for it and the labelers to follow.
func (s *settings) connect() (*network.Client, []syntax.DID, error) {
	var errs []error
	for flag, address := range s.services() {
		if *address != "" {
			errs = append(errs, checkURL(flag, *address, "https", "http"))
		}
	}
	s.jetstreamURLs = tidy(s.jetstreamURLs)
	for _, address := range s.jetstreamURLs {
		errs = append(errs, checkURL("jetstream-url", address, "wss", "ws"))
	}
	if s.firehose() != nil && len(s.jetstreamURLs) > 1 {
		errs = append(errs, usage("--jetstream-url: %w", collector.ErrNotAlone))
	}
	var labelers []syntax.DID
	for _, text := range tidy(s.labelerDIDs) {
		did, err := parseDID(text)
		if err != nil {
			errs = append(errs, usage("--labeler: %w", err))
		}
		labelers = append(labelers, did)
	}
	s.network.UserAgent = userAgent()
	return network.New(s.network), labelers, errors.Join(errs...)
}

// services maps each service's flag to its URL.
func (s *settings) services() map[string]*string {
	return map[string]*string{"slingshot-url": &s.network.SlingshotURL, "plc-url": &s.network.PLCURL, "relay-url": &s.network.RelayURL}
}

// checkURL does not quote the address, which may hold a password.
func checkURL(flag, address string, schemes ...string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme) {
		return usage("--%s must be a URL that begins with %s://", flag, strings.Join(schemes, ":// or "))
	}
	return nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func parseDID(text string) (syntax.DID, error) {
	did, err := syntax.ParseDID(text)
	if err != nil {
		return "", usage("%q is not a DID, which begins with did:plc: or did:web:", text)
	}
	return did, nil
}

// firehose returns the address of the firehose that is to be followed, or nil.
func (s *settings) firehose() *url.URL {
	for _, text := range tidy(s.jetstreamURLs) {
		if address, err := url.Parse(text); err == nil && collector.IsFirehose(address) {
			return address
		}
	}
	return nil
}

const addLocalFlags = "pass --allow-private-network, and --plc-url with the directory that the PDS uses, such as http://localhost:2582"

// fitFirehose fits the defaults to a firehose, if there is one. Discovery must find the accounts that the stream
// covers and no others, and a public cache knows nothing of a private network.
// It returns what such a network still lacks, which is either unsafe to assume or impossible to guess.
func (s *settings) fitFirehose() error {
	firehose := s.firehose()
	if firehose == nil {
		return nil
	}
	if !s.flags.Changed("relay-url") {
		origin := *firehose
		origin.Scheme, origin.RawQuery = strings.Replace(origin.Scheme, "ws", "http", 1), ""
		origin.Path, _, _ = strings.Cut(origin.Path, collector.FirehosePath)
		s.network.RelayURL = origin.String()
	}
	if firehose.Scheme == "wss" && !isLoopback(firehose.Hostname()) {
		return nil
	}
	if !s.flags.Changed("slingshot-url") {
		s.network.SlingshotURL = ""
	}
	switch {
	case !s.network.AllowPrivate:
		return fmt.Errorf("%s looks like a local PDS, whose repos cannot be read without --allow-private-network", firehose.Host)
	case !s.flags.Changed("plc-url"):
		return fmt.Errorf("%s looks like a local PDS, but without --plc-url its accounts are looked up in the public directory", firehose.Host)
	}
	return nil
}

func (s *settings) jetstream(urls ...string) *collector.Jetstream {
	return &collector.Jetstream{URLs: urls, Collections: s.selected.Catalog.Streamed(), UserAgent: userAgent()}
}

func (s *settings) labeler(client *network.Client, did syntax.DID) *collector.Labeler {
	return &collector.Labeler{
		DID: did, Directory: client.Directory(), Dial: client.DialContext, AllowHTTP: s.network.AllowPrivate, UserAgent: userAgent(),
		Wanted: func(nsid syntax.NSID) bool { return s.selected.Catalog.Get(nsid) != nil },
	}
}

func (s *settings) runner(n *node.Node, client *network.Client) *backfill.Runner {
	catalog := n.Index.Catalog
	return &backfill.Runner{
		Node: n, Acquire: func() backfill.Snapshot { return n.Index.Acquire() }, Network: client, Profiles: s.profiles, Skips: n.Skips,
		Collections: catalog.Signals(), KnownOnly: catalog.KnownOnly(), Singles: catalog.Singles(), Choice: catalog.ID,
	}
}
