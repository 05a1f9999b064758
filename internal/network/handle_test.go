package network

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/net/dns/dnsmessage"
)

// txtResolver answers every question with the same TXT records, through a pipe.
func txtResolver(records []string) *net.Resolver {
	serve := func(conn net.Conn) {
		defer conn.Close()
		packet := make([]byte, 1500)
		size, _ := conn.Read(packet)
		var message dnsmessage.Message
		if size < 2 || message.Unpack(packet[2:size]) != nil {
			return
		}
		message.Response, message.Authoritative = true, true
		for _, text := range records {
			header := dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET}
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.TXTResource{TXT: []string{text}}})
		}
		reply, _ := message.Pack()
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go serve(theirs)
		return ours, nil
	}}
}

func TestAHandleNamesOneDIDOrDefinitelyNone(t *testing.T) {
	for records, want := range map[string]syntax.DID{
		"did=did:plc:a":                       "did:plc:a",
		"did=did:plc:a did=did:plc:a":         "did:plc:a",
		"did=junk did:plc:b did=did:plc:a x=": "did:plc:a",
		"did=did:plc:a did=did:plc:b":         "",
		"did=junk":                            "",
	} {
		c := New(Config{Resolver: txtResolver(strings.Fields(records))})
		c.strangers.Transport = roundTripper(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("parked"))}, nil
		})
		got, err := c.namedBy(t.Context(), "a.test")
		if got != want || errors.Is(err, ErrNotFound) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", records, got, err, want)
		}
	}
}
