package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/pflag"

	"endorsed/internal/web/status"
)

// addressFile is where a daemon that has the embedded store locked says how to reach it.
func (s *storeSettings) addressFile() string { return filepath.Join(s.dataDir, "address") }

// clientSettings are those of the verbs that ask a running daemon if there is
// one, and the store otherwise.
type clientSettings struct {
	nodeSettings
	url, listen string
}

func (c *clientSettings) flags(f *pflag.FlagSet) {
	c.storeSettings.flags(f)
	c.catalogSettings.flags(f)
	c.cacheFlag(f)
	f.StringVar(&c.url, "url", "", "`URL` of the daemon to ask, in place of the store")
	f.StringVar(&c.listen, "listen", defaultListen, "`address` at which to look for a daemon on this machine")
}

// daemon returns the URL and report of the daemon to ask, or "" if the store must be read.
func (c *clientSettings) daemon(ctx context.Context, flags *pflag.FlagSet) (string, status.Report, error) {
	if c.url != "" {
		if err := checkURL("url", c.url, "https", "http"); err != nil {
			return "", status.Report{}, err
		}
		base := strings.TrimRight(c.url, "/")
		report, err := askStatus(ctx, base)
		return base, report, err
	}
	address := c.listen
	if written, err := os.ReadFile(c.addressFile()); err == nil && c.redisURL == "" {
		address = string(written)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", status.Report{}, usage("--listen: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	base := "http://" + net.JoinHostPort(host, port)
	storeNamed := c.redisURL != "" || flags.Changed("data-dir")
	report, err := askStatus(ctx, base)
	if err != nil || storeNamed && report.StoreID != c.id() {
		return "", status.Report{}, c.mustExist()
	}
	return base, report, nil
}

// askStatus tells a daemon from any other server that has JSON at /status.
func askStatus(ctx context.Context, base string) (report status.Report, err error) {
	err = getJSON(ctx, base+"/status", &report)
	if err == nil && (report.Store.State == "" || report.Started.IsZero()) {
		err = usage("check --url: its /status is not that of an endorsed daemon")
	}
	return report, err
}

func getJSON[T any](ctx context.Context, url string, into *T) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return json.UnmarshalRead(response.Body, into)
	}
	return fmt.Errorf("the daemon answered %d: %s", response.StatusCode, printable(causeOf(response)))
}

// causeOf reads a refusal's message, which a proxy's page lacks.
func causeOf(response *http.Response) string {
	var failure struct {
		Message string `json:"message"`
	}
	_ = json.UnmarshalRead(io.LimitReader(response.Body, 64<<10), &failure)
	return cmp.Or(failure.Message, http.StatusText(response.StatusCode))
}
