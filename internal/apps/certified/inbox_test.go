package certified_test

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
	. "endorsed/internal/testing/querytest"
	"endorsed/internal/testing/simnet"
	"endorsed/normalize"
)

const markSeenMethod syntax.NSID = "com.hypergoat.notification.markSeen"

const inbox = `
	query List($first: Int, $after: String, $reasons: [String!]) {
		list: notifications(first: $first, after: $after, reasons: $reasons) {
			edges { cursor node { id reason reasonSubject sortAt count latestRecordUri latestRecordCid latestAuthor isRead } }
			pageInfo { hasNextPage endCursor }
		}
		unread: unreadNotificationCount { count more }
	}
	mutation See($at: String) { updateNotificationsSeen(seenAt: $at) }`

func askAs(r *Rig, did, operation string, variables Vars) Reply {
	r.T.Helper()
	return r.Send(http.MethodPost, "/notifications/graphql", did+" "+string(QueryMethod), Payload(inbox, operation, variables))
}

func TestNotifications(t *testing.T) {
	r := Start(t)
	r.Put(Bo, Follows, "f", `"subject":"@ana"`)
	follow := r.Put(Cy, Follows, "f", `"subject":"@ana"`)
	r.Endorse(Bo, "e", Ana)
	claim := r.Put(Bo, Activities, "a", `"title":"t","shortDescription":"s","contributors":[{"contributorIdentity":"@ana"}]`)

	list := askAs(r, Ana, "List", nil).Has("unread", `{"count":3,"more":false}`).
		Has("list.edges.#.node.[reason,reasonSubject,count]", `[["activity-contributor",%q,1],["endorsement",null,1],["follow",null,2]]`, claim.URI).
		Has("list.edges.2.node.[sortAt,latestRecordUri,latestRecordCid,latestAuthor]", `[%q,%q,%q,"@cy"]`,
			strings.Replace(follow.CreatedAt, "Z", ".000000Z", 1), follow.URI, follow.CID)
	askAs(r, Bo, "List", nil).Has("list.edges", `[]`)
	askAs(r, Ana, "List", Vars{"first": 1, "after": list.Get("data.list.edges.0.cursor").Str}).Has("list.[edges.#.node.reason,pageInfo.hasNextPage]", `[["endorsement"],true]`)
	askAs(r, Ana, "List", Vars{"first": 2, "after": list.Get("data.list.edges.0.cursor").Str}).Has("list.[edges.#,pageInfo.hasNextPage]", `[2,false]`)
	askAs(r, Ana, "List", Vars{"reasons": []string{"follow"}}).Has("list.edges.#.node.reason", `["follow"]`)
	askAs(r, Ana, "List", Vars{"after": "junk"}).Fails(http.StatusBadRequest, "INVALID_CURSOR")

	askAs(r, Ana, "See", Vars{"at": list.Get("data.list.edges.1.node.sortAt").Str}).Has("updateNotificationsSeen", `true`)
	head, _ := r.Head()
	askAs(r, Ana, "See", Vars{"at": follow.CreatedAt}).Has("updateNotificationsSeen", `true`)
	if now, _ := r.Head(); now != head {
		t.Error("a mark that does not move forward was committed")
	}
	askAs(r, Ana, "See", Vars{"at": "yesterday"}).Fails(http.StatusBadRequest, "BAD_USER_INPUT")

	replica := Serve(t, nodetest.Join(t, r.Redis, node.Config{}), func(c *app.Host) { c.Sink, c.Reasons = nil, []string{"activity-contributor", "endorsement"} })
	askAs(replica, Ana, "List", nil).Has("list.edges.#.node.isRead", `[false,true]`).Has("unread.count", `1`)
	askAs(replica, Ana, "List", Vars{"reasons": []string{"follow"}}).Has("list.edges", `[]`)
	askAs(replica, Ana, "See", nil).Fails(http.StatusBadRequest, "READ_ONLY")

	askAs(r, Ana, "See", Vars{"at": "2999-01-01T00:00:00Z"}).Has("updateNotificationsSeen", `true`)
	askAs(r, Ana, "List", nil).Has("unread.count", `0`)
	if mark := r.Meta(record.Seen(syntax.DID(Ana))); mark > time.Now().UnixMicro() {
		t.Errorf("the mark is in the future: %s", normalize.Timestamp(mark))
	}
}

func TestUnreadIsCapped(t *testing.T) {
	r := Start(t)
	r.Fill(50, `,"contributors":[{"contributorIdentity":"`+Bo+`"}]`)
	askAs(r, Bo, "List", nil).Has("unread", `{"count":50,"more":false}`)
	r.Feed(simnet.Create(r.Time.UnixMicro(), Cy, Follows, "f", Spell(`{"subject":"@bo","createdAt":"2026-01-01T00:00:00Z"}`)))
	askAs(r, Bo, "List", Vars{"first": 101}).Has("unread", `{"count":50,"more":true}`).Has("list.edges.#", `50`)
}

func TestTheTokenMustFitTheOperationThatRuns(t *testing.T) {
	r := Start(t)
	reader, marker := Ana+" "+string(QueryMethod), Ana+" "+string(markSeenMethod)
	for _, c := range []struct {
		name, token string
		body        []byte
		status      int
	}{
		{"read", reader, Payload(inbox, "List", nil), 200},
		{"mark with a read token", reader, Payload(inbox, "See", nil), 200},
		{"mark", marker, Payload(inbox, "See", nil), 200},
		{"read beside a mutation, with a mark token", marker, Payload(inbox, "List", nil), 401},
		{"no token", "", Payload(inbox, "List", nil), 401},
		{"no token, bad JSON", "", []byte("{"), 401},
		{"bad token, bad query", "junk", Payload("{ nothing }", "", nil), 401},
		{"bad JSON", reader, []byte("{"), 400},
		{"bad query", marker, Payload("{ nothing }", "", nil), 400},
		{"two writes", marker, Payload("mutation { a: updateNotificationsSeen b: updateNotificationsSeen }", "", nil), 400},
		{"past its allowance", "spent", Payload(inbox, "List", nil), 429},
		{"outage", "outage", Payload(inbox, "List", nil), 503},
	} {
		got := r.Send(http.MethodPost, "/notifications/graphql", c.token, c.body)
		if got.Status != c.status || c.status == 401 && (got.Raw != "" || got.Header.Get("WWW-Authenticate") != "Bearer") {
			t.Errorf("%s: %d %v %s, want %d", c.name, got.Status, got.Header, got.Raw, c.status)
		}
	}
	r.Send(http.MethodGet, "/notifications/graphql", reader, nil).Fails(http.StatusMethodNotAllowed, "BAD_REQUEST")
	askAs(Serve(t, r.Node, func(c *app.Host) { c.Authenticate = nil }), Ana, "List", nil).Fails(http.StatusNotImplemented, "NOTIFICATIONS_DISABLED")
}
