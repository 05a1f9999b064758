package cli

import (
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/spf13/pflag"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/node"
)

// networkSettings are those of every verb that dials.
type networkSettings struct {
	network.Config
	profiles bool
}

func (n *networkSettings) flags(f *pflag.FlagSet) {
	f.StringVar(&n.SlingshotURL, "slingshot-url", "https://slingshot.microcosm.blue", "identity cache, asked first; empty turns it off")
	f.StringVar(&n.PLCURL, "plc-url", "https://plc.directory", "did:plc directory; empty turns it off")
	f.StringVar(&n.RelayURL, "relay-url", "https://relay1.us-east.bsky.network", "relay or PDS that discovers authors, by default a firehose's own host; empty turns it off")
	f.BoolVar(&n.AllowPrivate, "allow-private-network", false, "permit http and private addresses in DID documents")
	f.BoolVar(&n.profiles, "bsky-profile-backfill", true, "fetch each account's Bluesky profile once (also BSKY_PROFILE_BACKFILL_ENABLED)")
}

// services maps each service's flag to its URL.
func (n *networkSettings) services() map[string]*string {
	return map[string]*string{"slingshot-url": &n.SlingshotURL, "plc-url": &n.PLCURL, "relay-url": &n.RelayURL}
}

func (n *networkSettings) client() (*network.Client, error) {
	for flag, address := range n.services() {
		if err := checkURL(flag, *address, "https", "http"); *address != "" && err != nil {
			return nil, err
		}
	}
	n.UserAgent = userAgent()
	return network.New(n.Config), nil
}

func (n *networkSettings) runner(loaded *node.Node, client *network.Client) *backfill.Runner {
	return &backfill.Runner{
		Node: loaded, Acquire: func() backfill.Snapshot { return loaded.Index.Acquire() },
		Network: client, Profiles: n.profiles, Skips: loaded.Skips,
		Collections: loaded.Index.Catalog.Signals(), KnownOnly: loaded.Index.Catalog.KnownOnly(), Singles: loaded.Index.Catalog.Singles(),
		Choice: loaded.Index.Catalog.ID,
	}
}

func (n *networkSettings) labeler(client *network.Client, catalog *index.Catalog, did syntax.DID) *collector.Labeler {
	return &collector.Labeler{
		DID: did, Directory: client.Directory(), Dial: client.DialContext, AllowHTTP: n.AllowPrivate, UserAgent: userAgent(),
		Wanted: func(nsid syntax.NSID) bool { return catalog.Get(nsid) != nil },
	}
}

func jetstream(catalog *index.Catalog, urls ...string) *collector.Jetstream {
	return &collector.Jetstream{URLs: urls, Collections: catalog.Streamed(), UserAgent: userAgent()}
}

// checkURL does not quote the address, which may hold a password.
func checkURL(flag, address string, schemes ...string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme) {
		return usage("--%s must be a URL that begins with %s://", flag, strings.Join(schemes, ":// or "))
	}
	return nil
}

func parseDID(text string) (syntax.DID, error) {
	did, err := syntax.ParseDID(text)
	if err != nil {
		return "", usage("%q is not a DID, which begins with did:plc: or did:web:", text)
	}
	return did, nil
}

const v2Path = "/xrpc/network.bsky.jetstream.subscribeEvents"

// streamSettings say which streams to follow.
type streamSettings struct {
	jetstreamURLs, labelerDIDs []string
}

func (s *streamSettings) flags(f *pflag.FlagSet) {
	f.StringSliceVar(&s.jetstreamURLs, "jetstream-url",
		[]string{
			"wss://jetstream.us-east.bsky.network" + v2Path, "wss://jetstream.us-west.bsky.network" + v2Path,
			"wss://jetstream1.us-east.bsky.network/subscribe", "wss://jetstream2.us-east.bsky.network/subscribe", "wss://jetstream.us-west.bsky.network/subscribe",
		},
		"full `URL` of a v2 stream, of /subscribe or of a PDS's firehose; repeat it for failover")
	f.StringSliceVar(&s.labelerDIDs, "labeler", nil, "`DID` of a labeler to follow and trust; repeatable")
}

// check tidies the lists, and returns the labelers.
func (s *streamSettings) check() ([]syntax.DID, error) {
	s.jetstreamURLs = tidy(s.jetstreamURLs)
	for _, address := range s.jetstreamURLs {
		if err := checkURL("jetstream-url", address, "wss", "ws"); err != nil {
			return nil, err
		}
	}
	if s.firehose() != nil && len(s.jetstreamURLs) > 1 {
		return nil, usage("--jetstream-url: %w", collector.ErrNotAlone)
	}
	var labelers []syntax.DID
	for _, text := range tidy(s.labelerDIDs) {
		did, err := parseDID(text)
		if err != nil {
			return nil, usage("--labeler: %w", err)
		}
		labelers = append(labelers, did)
	}
	return labelers, nil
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
