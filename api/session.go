package api

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/node/changes"
	"endorsed/internal/web/reply"
)

var initTimeout = headerTimeout

// A session speaks graphql-transport-ws on a socket. It runs in one goroutine.
type session struct {
	*socket
	server  *server
	queries *graphql.Server
	request *http.Request

	acknowledged  bool
	subscriptions []*subscription // oldest first
	// reader follows the collections that any of them has wanted.
	reader changes.Reader
	wanted map[syntax.NSID]bool
}

type message struct {
	Type    string         `json:"type"`
	ID      string         `json:"id"`
	Payload jsontext.Value `json:"payload"`
}

func (s *session) run() {
	defer s.drop(func(*subscription) bool { return true })
	if s.conn.Subprotocol() != subprotocol {
		s.end(&closure{4406, "Subprotocol not acceptable"})
	}
	initDue, beats := time.After(initTimeout), time.Tick(heartbeat)
	for s.ctx.Err() == nil {
		select {
		case <-s.advance():
		case <-s.ctx.Done():
		case <-beats:
			s.ping()
		case m := <-s.incoming:
			s.handle(m.data)
			m.give()
		case <-initDue:
			if !s.acknowledged {
				s.end(&closure{4408, "Connection initialisation timeout"})
			}
		}
	}
}

func (s *session) handle(data []byte) {
	var m message
	err := json.Unmarshal(data, &m, asWritten)
	switch {
	case err != nil:
		s.end(&closure{4400, "A message must be a JSON object whose type and id are strings"})
	case m.Type == "connection_init" && s.acknowledged:
		s.end(&closure{4429, "Too many initialisation requests"})
	case m.Type == "connection_init":
		s.acknowledged = true
		s.write([]byte(`{"type":"connection_ack"}`))
	case m.Type == "ping":
		s.write([]byte(`{"type":"pong"}`))
	case m.Type == "pong":
	case m.Type == "complete" && m.ID != "":
		s.drop(withID(m.ID))
	case m.Type != "subscribe" || m.ID == "" || m.Payload.Kind() != '{':
		s.end(&closure{4400, "The message has an unknown type, or lacks its id or payload"})
	case !s.acknowledged:
		s.end(&closure{4401, "Unauthorized"})
	case slices.ContainsFunc(s.subscriptions, withID(m.ID)):
		s.end(&closure{4409, fmt.Sprintf("Subscriber for %.20s already exists", m.ID)}) // a reason has room for 123 bytes
	default:
		s.begin(m.ID, m.Payload)
	}
}

// fail ends an operation, and leaves the socket's others running.
func (s *session) fail(id string, errs ...*engine.Error) {
	s.drop(withID(id))
	payload, _ := json.Marshal(errs, reply.Encoding) // strings and numbers cannot fail
	s.send(id, "error", payload)
}

func (s *session) send(id, kind string, payload []byte) {
	head, _ := jsontext.AppendQuote([]byte(`{"type":"`+kind+`","id":`), id) // it only reports the invalid UTF-8 that it replaced
	if payload != nil {
		head = append(head, `,"payload":`...)
	}
	s.write(head, payload, []byte("}"))
}
