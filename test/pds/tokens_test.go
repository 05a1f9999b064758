//go:build pds

package pds_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/testkit"
)

func (a account) serviceToken(audience, method string) string {
	a.t.Helper()
	params := url.Values{"aud": {audience}}
	if method != "" {
		params.Set("lxm", method)
		params.Set("exp", fmt.Sprint(time.Now().Add(5*time.Minute).Unix())) // as some other servers always give
	}
	return a.xrpc(http.MethodGet, "server.getServiceAuth?"+params.Encode(), a.bearer, "", "").Get("token").Str
}

func TestServiceTokensOpenNotificationsOnce(t *testing.T) {
	const (
		service        = "did:web:endorsed.test"
		read, markSeen = "com.hypergoat.notification.query", "com.hypergoat.notification.markSeen"
		unread         = `{ unreadNotificationCount { count } }`
		seen           = `mutation { updateNotificationsSeen }`
	)
	r := newRig(t)
	alice, bob := r.newAccount("alice"), r.newAccount("bobby")
	bob.put("app.certified.graph.follow", "3kaaaaaaaaaa2", endorsement(alice.did))
	r.run(0, "backfill", "--did", bob.did)
	daemon := testkit.Serve(t, r.env, "--service-did", service).Ready()

	first := alice.serviceToken(service, read)
	for _, step := range []struct {
		name, token, query string
		status             int
		reply              string
	}{
		{"a fresh token", first, unread, 200, `{"count":1}`},
		{"the same again", first, unread, 401, ""},
		{"another account's", bob.serviceToken(service, read), unread, 200, `{"count":0}`},
		{"for another audience", alice.serviceToken("did:web:other.test", read), unread, 401, ""},
		{"for another method", alice.serviceToken(service, "app.bsky.feed.getTimeline"), unread, 401, ""},
		{"for no method", alice.serviceToken(service, ""), unread, 401, ""},
		{"for marking, used to read", alice.serviceToken(service, markSeen), unread, 401, ""},
		{"a session's token", strings.TrimPrefix(alice.bearer, "Bearer "), unread, 401, ""},
		{"for marking", alice.serviceToken(service, markSeen), seen, 200, `"updateNotificationsSeen":true`},
		{"after marking", alice.serviceToken(service, read), unread, 200, `{"count":0}`},
	} {
		status, reply, err := send(http.MethodPost, daemon.URL+"/notifications/graphql", "Bearer "+step.token, "application/json", fmt.Sprintf(`{"query":%q}`, step.query))
		if err != nil || status != step.status || !strings.Contains(reply, step.reply) {
			t.Errorf("%s: got HTTP %d %s, %v", step.name, status, reply, err)
		}
	}
}
