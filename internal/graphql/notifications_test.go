package graphql_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/normalize"
)

const queryMethod, markSeenMethod syntax.NSID = "com.hypergoat.notification.query", "com.hypergoat.notification.markSeen"

const inbox = `
	query List($first: Int, $after: String, $reasons: [String!]) {
		list: notifications(first: $first, after: $after, reasons: $reasons) {
			edges { cursor node { id reason reasonSubject sortAt count latestRecordUri latestRecordCid latestAuthor isRead } }
			pageInfo { hasNextPage endCursor }
		}
		unread: unreadNotificationCount { count more }
	}
	mutation See($at: String) { updateNotificationsSeen(seenAt: $at) }`

func (r *rig) as(did, operation string, variables vars) reply {
	r.t.Helper()
	return r.send(http.MethodPost, "/notifications/graphql", did+" "+string(queryMethod), payload(inbox, operation, variables))
}

func TestNotifications(t *testing.T) {
	r := start(t)
	r.put(bo, follows, "f", `"subject":"@ana"`)
	follow := r.put(cy, follows, "f", `"subject":"@ana"`)
	r.endorse(bo, "e", ana)
	claim := r.put(bo, activities, "a", `"title":"t","shortDescription":"s","contributors":[{"contributorIdentity":"@ana"}]`)

	list := r.as(ana, "List", nil).has("unread", `{"count":3,"more":false}`).
		has("list.edges.#.node.[reason,reasonSubject,count]", `[["activity-contributor",%q,1],["endorsement",null,1],["follow",null,2]]`, claim.uri).
		has("list.edges.2.node.[sortAt,latestRecordUri,latestRecordCid,latestAuthor]", `[%q,%q,%q,"@cy"]`,
			strings.Replace(follow.createdAt, "Z", ".000000Z", 1), follow.uri, follow.cid)
	r.as(bo, "List", nil).has("list.edges", `[]`)
	r.as(ana, "List", vars{"first": 1, "after": list.Get("data.list.edges.0.cursor").Str}).has("list.[edges.#.node.reason,pageInfo.hasNextPage]", `[["endorsement"],true]`)
	r.as(ana, "List", vars{"first": 2, "after": list.Get("data.list.edges.0.cursor").Str}).has("list.[edges.#,pageInfo.hasNextPage]", `[2,false]`)
	r.as(ana, "List", vars{"reasons": []string{"follow"}}).has("list.edges.#.node.reason", `["follow"]`)
	r.as(ana, "List", vars{"after": "junk"}).fails(http.StatusBadRequest, "INVALID_CURSOR")

	r.as(ana, "See", vars{"at": list.Get("data.list.edges.1.node.sortAt").Str}).has("updateNotificationsSeen", `true`)
	head, _ := r.Head()
	r.as(ana, "See", vars{"at": follow.createdAt}).has("updateNotificationsSeen", `true`)
	if now, _ := r.Head(); now != head {
		t.Error("a mark that does not move forward was committed")
	}
	r.as(ana, "See", vars{"at": "yesterday"}).fails(http.StatusBadRequest, "BAD_USER_INPUT")

	replica := serve(t, nodetest.Join(t, r.Redis, node.Config{}), func(c *app.Host) { c.Sink, c.Reasons = nil, []string{"activity-contributor", "endorsement"} })
	replica.as(ana, "List", nil).has("list.edges.#.node.isRead", `[false,true]`).has("unread.count", `1`)
	replica.as(ana, "List", vars{"reasons": []string{"follow"}}).has("list.edges", `[]`)
	replica.as(ana, "See", nil).fails(http.StatusBadRequest, "READ_ONLY")

	r.as(ana, "See", vars{"at": "2999-01-01T00:00:00Z"}).has("updateNotificationsSeen", `true`)
	r.as(ana, "List", nil).has("unread.count", `0`)
	if mark := r.Meta(record.Seen(syntax.DID(ana))); mark > time.Now().UnixMicro() {
		t.Errorf("the mark is in the future: %s", normalize.Timestamp(mark))
	}
}

func TestUnreadIsCapped(t *testing.T) {
	r := start(t)
	r.fill(50, `,"contributors":[{"contributorIdentity":"`+bo+`"}]`)
	r.as(bo, "List", nil).has("unread", `{"count":50,"more":false}`)
	r.Feed(simnet.Create(r.time.UnixMicro(), cy, follows, "f", spell(`{"subject":"@bo","createdAt":"2026-01-01T00:00:00Z"}`)))
	r.as(bo, "List", vars{"first": 101}).has("unread", `{"count":50,"more":true}`).has("list.edges.#", `50`)
}

func TestTheTokenMustFitTheOperationThatRuns(t *testing.T) {
	r := start(t)
	reader, marker := ana+" "+string(queryMethod), ana+" "+string(markSeenMethod)
	for _, c := range []struct {
		name, token string
		body        []byte
		status      int
	}{
		{"read", reader, payload(inbox, "List", nil), 200},
		{"mark with a read token", reader, payload(inbox, "See", nil), 200},
		{"mark", marker, payload(inbox, "See", nil), 200},
		{"read beside a mutation, with a mark token", marker, payload(inbox, "List", nil), 401},
		{"no token", "", payload(inbox, "List", nil), 401},
		{"no token, bad JSON", "", []byte("{"), 401},
		{"bad token, bad query", "junk", payload("{ nothing }", "", nil), 401},
		{"bad JSON", reader, []byte("{"), 400},
		{"bad query", marker, payload("{ nothing }", "", nil), 400},
		{"two writes", marker, payload("mutation { a: updateNotificationsSeen b: updateNotificationsSeen }", "", nil), 400},
		{"past its allowance", "spent", payload(inbox, "List", nil), 429},
		{"outage", "outage", payload(inbox, "List", nil), 503},
	} {
		got := r.send(http.MethodPost, "/notifications/graphql", c.token, c.body)
		if got.status != c.status || c.status == 401 && (got.Raw != "" || got.header.Get("WWW-Authenticate") != "Bearer") {
			t.Errorf("%s: %d %v %s, want %d", c.name, got.status, got.header, got.Raw, c.status)
		}
	}
	r.send(http.MethodGet, "/notifications/graphql", reader, nil).fails(http.StatusMethodNotAllowed, "BAD_REQUEST")
	serve(t, r.Node, func(c *app.Host) { c.Authenticate = nil }).as(ana, "List", nil).fails(http.StatusNotImplemented, "NOTIFICATIONS_DISABLED")
}
