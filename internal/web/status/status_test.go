package status

import (
	"crypto/x509"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/collector"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
)

func TestEachLackIsNamedAndDegradesUnlessItsRepairIsOff(t *testing.T) {
	const labeler syntax.DID = "did:web:labels.example"
	now := time.Now().Truncate(time.Second)
	ago := func(d time.Duration) int64 { return now.Add(-d).UnixMicro() }
	for want, c := range map[string]struct {
		spoil    func(*node.Vitals)
		optional bool
	}{
		"":                          {func(*node.Vitals) {}, true},
		"discovery has had":         {func(v *node.Vitals) { v.Discovered = false }, true},
		"6 of 100 repos are unread": {func(v *node.Vitals) { v.Unread = 6 }, true},
		"lag of 10m0s":              {func(v *node.Vitals) { v.Cursor = ago(10 * time.Minute) }, true},
		"lag of 11m0s":              {func(v *node.Vitals) { v.HostLag = 2 * time.Minute }, true},
		"lag of 6h0m0s":             {func(v *node.Vitals) { v.Cursor, v.Began = 0, ago(6*time.Hour) }, true},
		string(labeler):             {func(v *node.Vitals) { v.Labelers[labeler] = ago(11 * time.Minute) }, false},
		"did:web:other.example":     {func(v *node.Vitals) { v.Own = []syntax.DID{"did:web:other.example"} }, false},
		"keys are being checked":    {func(v *node.Vitals) { v.Audited = false }, false},
		"lost rows":                 {func(v *node.Vitals) { v.Desynced = true }, false},
		"unfollowed":                {func(v *node.Vitals) { v.Unfollowed = []syntax.NSID{"com.example.post"} }, false},
	} {
		v := node.Vitals{Ready: true, Now: now}
		v.Repos, v.Discovered, v.Audited = record.Repos{Total: 100, Unread: 5, Unavailable: 30}, true, true
		v.Cursor, v.Labelers = ago(9*time.Minute), map[syntax.DID]int64{labeler: ago(9 * time.Minute)}
		c.spoil(&v)
		reasons, degraded := whyIncomplete(v, collector.Connected, Repairs{Stream: true, Repos: true, Discovery: true})
		if len(reasons) != min(len(want), 1) || !strings.Contains(strings.Join(reasons, ""), want) {
			t.Errorf("got %q, want %q", reasons, want)
		}
		_, degradedAnyway := whyIncomplete(v, Off, Repairs{})
		testkit.Equal(t, want+": degraded, with the repairs and without", []bool{degraded, degradedAnyway}, []bool{want != "", !c.optional})
	}
}

func TestACauseLosesItsAddresses(t *testing.T) {
	v4, v6 := &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 6379}, &net.TCPAddr{IP: net.ParseIP("2001:db8::1"), Port: 6379}
	dial := func(to net.Addr, err error) error { return &net.OpError{Op: "dial", Net: "tcp", Addr: to, Err: err} }
	for _, c := range []struct {
		err  error
		want string
	}{
		{dial(v4, os.ErrDeadlineExceeded), "i/o timeout"},
		{dial(nil, &net.DNSError{Name: "cache", Server: "192.0.2.53:53", Err: "no such host"}), "no such host"},
		{dial(nil, &net.DNSError{Name: "cache.example", Err: "no such host"}), "no such host"},
		{&net.OpError{Op: "read", Net: "tcp", Source: v6, Addr: v6, Err: syscall.ECONNRESET}, syscall.ECONNRESET.Error()},
		{&net.OpError{Op: "dial", Net: "unix", Addr: &net.UnixAddr{Name: "/run/cache.sock"}, Err: syscall.ENOENT}, syscall.ENOENT.Error()},
		{x509.HostnameError{Certificate: &x509.Certificate{DNSNames: []string{"a.example"}}, Host: "cache.example"}, "the certificate is for another host"},
		{x509.HostnameError{Certificate: &x509.Certificate{}, Host: "192.0.2.1"}, "the certificate is for another host"},
		{errors.New("MOVED 3999 cache.example:6381"), "MOVED 3999 [address]"},
		{errors.New("MOVED 3999 2001:db8::1:6381"), "MOVED 3999 [address]"},
		{errors.New("no sentinel at [2001:db8::1]:26379, cache:26379"), "no sentinel at [address], [address]"},
		{errors.New("did:plc:234abc: ERR max requests limit exceeded. Limit: 500000"), "did:plc:234abc: ERR max requests limit exceeded. Limit: 500000"},
	} {
		if got := WithoutAddresses(c.err.Error()); got != c.want {
			t.Errorf("%q gave %q, want %q", c.err, got, c.want)
		}
	}
}
