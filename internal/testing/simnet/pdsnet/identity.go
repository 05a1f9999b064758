package pdsnet

import (
	"context"
	"net"
	"net/http"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

func (a *Account) document() object {
	key := func(id string) object {
		return object{"id": string(a.DID) + id, "type": "Multikey", "controller": a.DID, "publicKeyMultibase": a.publicKey()}
	}
	keys := []object{key("#atproto")}
	services := []object{{"id": "#atproto_pds", "type": "AtprotoPersonalDataServer", "serviceEndpoint": a.pds.URL}}
	if a.labeler != "" {
		keys = append(keys, key("#atproto_label"))
		services = append(services, object{"id": "#atproto_labeler", "type": "AtprotoLabeler", "serviceEndpoint": a.labeler})
	}
	return object{"id": a.DID, "alsoKnownAs": []string{"at://" + a.handle}, "verificationMethod": keys, "service": services}
}

func (n *Net) plc(r *http.Request) (int, any) {
	return n.documentOf("did:plc:" + strings.TrimPrefix(r.URL.Path, "/did:plc:"))
}

func (n *Net) web(r *http.Request) (int, any) {
	if r.URL.Path != "/.well-known/did.json" {
		return http.StatusNotFound, object{}
	}
	return n.documentOf("did:web:" + strings.ReplaceAll(r.Host, ":", "%3A"))
}

func (n *Net) documentOf(did string) (int, any) {
	switch a := n.accounts[did]; {
	case a == nil:
		return http.StatusNotFound, object{"message": "DID not registered: " + did}
	case a.tombstoned:
		return http.StatusNotFound, object{"message": "DID not available: " + did}
	default:
		return http.StatusOK, a.document()
	}
}

type miniDoc = map[string]string

// slingshot answers every failure alike, even that of a good DID whose handle
// does not resolve.
func (n *Net) slingshot(r *http.Request) (int, any) {
	if Method(r) != "resolveMiniDoc" {
		return notImplemented()
	}
	id := r.URL.Query().Get("identifier")
	doc := n.frozen[id]
	if doc == nil {
		doc = n.miniDoc(id)
	}
	if doc == nil {
		return refuse("InvalidRequest", "Failed to resolve the identifier")
	}
	return http.StatusOK, doc
}

func (n *Net) miniDoc(id string) miniDoc {
	did, byHandle := n.handles[id]
	if !byHandle {
		did = id
	}
	a := n.accounts[did]
	if a == nil || a.tombstoned || !byHandle && n.handles[a.handle] == "" {
		return nil
	}
	handle := a.handle
	if n.handles[handle] != did || byHandle && id != handle {
		handle = "handle.invalid"
	}
	return miniDoc{"did": did, "handle": handle, "pds": a.pds.URL, "signing_key": a.publicKey()}
}

// FreezeSlingshot makes Slingshot go on giving the answers that it would give now.
func (n *Net) FreezeSlingshot() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.frozen = map[string]miniDoc{}
	for did, a := range n.accounts {
		n.frozen[did], n.frozen[a.handle] = n.miniDoc(did), n.miniDoc(a.handle)
	}
}

// BreakDNS makes Resolver fail every question, or mends it.
func (n *Net) BreakDNS(broken bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dnsDown = broken
}

func (n *Net) serveDNS() *net.Resolver {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			size, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(packet[:size]) != nil || len(message.Questions) != 1 {
				continue
			}
			n.answerDNS(&message)
			if reply, err := message.Pack(); err == nil {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", conn.LocalAddr().String())
	}}
}

func (n *Net) answerDNS(message *dnsmessage.Message) {
	n.mu.Lock()
	defer n.mu.Unlock()
	question := message.Questions[0]
	message.Response, message.Authoritative, message.RecursionAvailable = true, true, true
	handle, prefixed := strings.CutPrefix(strings.TrimSuffix(question.Name.String(), "."), "_atproto.")
	switch did := n.handles[handle]; {
	case n.dnsDown:
		message.RCode = dnsmessage.RCodeServerFailure
	case did == "" || !prefixed || question.Type != dnsmessage.TypeTXT:
		message.RCode = dnsmessage.RCodeNameError
	default:
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.TXTResource{TXT: []string{"did=" + did}},
		}}
	}
}
