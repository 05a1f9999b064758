package cli

import (
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"endorsed/collector"
)

const addLocalFlags = "pass --allow-private-network, and --plc-url with the directory that the PDS uses, such as http://localhost:2582"

// firehose returns the address of the firehose that is to be followed, or nil.
func (s *streamSettings) firehose() *url.URL {
	for _, text := range tidy(s.jetstreamURLs) {
		if address, err := url.Parse(text); err == nil && collector.IsFirehose(address) {
			return address
		}
	}
	return nil
}

// suit fits the defaults to a firehose, if there is one. Discovery must find the accounts that the stream
// covers and no others, and a public cache knows nothing of a private network.
// It returns what such a network still lacks, which is either unsafe to assume or impossible to guess.
func (n *networkSettings) suit(firehose *url.URL, flags *pflag.FlagSet) error {
	if firehose == nil {
		return nil
	}
	if !flags.Changed("relay-url") {
		origin := *firehose
		origin.Scheme, origin.RawQuery = strings.Replace(origin.Scheme, "ws", "http", 1), ""
		origin.Path, _, _ = strings.Cut(origin.Path, collector.FirehosePath)
		n.RelayURL = origin.String()
	}
	if name := firehose.Hostname(); firehose.Scheme == "wss" && name != "localhost" && !net.ParseIP(name).IsLoopback() {
		return nil
	}
	if !flags.Changed("slingshot-url") {
		n.SlingshotURL = ""
	}
	switch {
	case !n.AllowPrivate:
		return fmt.Errorf("%s looks like a local PDS, whose repos cannot be read without --allow-private-network", firehose.Host)
	case !flags.Changed("plc-url"):
		return fmt.Errorf("%s looks like a local PDS, but without --plc-url its accounts are looked up in the public directory", firehose.Host)
	}
	return nil
}
