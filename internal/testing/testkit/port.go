package testkit

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// FreePort returns a loopback port that no other test is given until this one
// ends. It picks below the range that the kernel gives to clients, so that none
// takes the port while a server on it is stopped.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 1000 {
		port := strconv.Itoa(10000 + rand.IntN(20000))
		if reserve(t, "127.0.0.1:"+port) {
			return port
		}
	}
	t.Fatal("no free port")
	return ""
}

// reserve holds the UDP port of the same number, which serves as a lock that
// the tests of other packages see too. They run in processes of their own.
func reserve(t testing.TB, address string) bool {
	lock, err := net.ListenPacket("udp", address)
	if err != nil {
		return false
	}
	t.Cleanup(func() { _ = lock.Close() })
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return false
	}
	_ = listener.Close()
	return true
}
