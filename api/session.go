package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/web/reply"
)

var initTimeout = headerTimeout

// A session speaks graphql-transport-ws on a socket. It runs in one goroutine,
// which alone uses the connection's share of the budget.
type session struct {
	*socket
	server  *server
	queries *graphql.Server
	request *http.Request

	acknowledged  bool
	subscriptions map[string]*subscription
}

type message struct {
	Type    string         `json:"type"`
	ID      string         `json:"id"`
	Payload jsontext.Value `json:"payload"`
}

func (s *session) run(seat *seat) {
	if s.conn.Subprotocol() != subprotocol {
		s.end(&closure{4406, "Subprotocol not acceptable"})
	}
	initDue := time.After(initTimeout)
	for s.ctx.Err() == nil {
		more := s.advance()
		seat.rest()
		select {
		case <-more:
		case <-s.ctx.Done():
		case <-seat.beats:
			s.ping()
		case data := <-s.incoming:
			s.handle(data)
			seat.rest()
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
		delete(s.subscriptions, m.ID)
	case m.Type != "subscribe" || m.ID == "" || m.Payload.Kind() != '{':
		s.end(&closure{4400, "The message has an unknown type, or lacks its id or payload"})
	case !s.acknowledged:
		s.end(&closure{4401, "Unauthorized"})
	case s.subscriptions[m.ID] != nil:
		s.end(&closure{4409, fmt.Sprintf("Subscriber for %.20s already exists", m.ID)}) // a reason has room for 123 bytes
	default:
		s.begin(m.ID, m.Payload)
	}
}

// fail ends an operation, and leaves the socket's others running.
func (s *session) fail(id string, errs ...*engine.Error) {
	delete(s.subscriptions, id)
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
