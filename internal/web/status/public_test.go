package status

import (
	"crypto/x509"
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
)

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
