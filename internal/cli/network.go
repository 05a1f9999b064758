package cli

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/network"
	"endorsed/internal/node"
)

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
	if name := firehose.Hostname(); firehose.Scheme == "wss" && name != "localhost" && !net.ParseIP(name).IsLoopback() {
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
