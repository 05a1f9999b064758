package graphql_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
)

func TestArguments(t *testing.T) {
	r := start(t)
	r.put(ana, projects, "a", `"title":"Coral reefs","type":"Project","createdAt":"2026-01-01T12:00:00+02:00"`)
	r.put(bo, projects, "b", `"title":"Café garden","type":"list","createdAt":"2026-01-01T11:00:00Z"`)
	r.put(bo, projects, "c", `"title":"reef survey","createdAt":"2026-01-01T12:00:00Z"`)
	for arguments, want := range map[string]string{
		`first: 0`: "cba", `first: -1, after: null, search: " ", where: null`: "cba", `sortDirection: ASC`: "abc",
		`sortBy: title`: "cab", `sortBy: sortAt, sortDirection: null`: "cba", `sortBy: type`: "bac",
		`authors: []`: "", `authors: null`: "cba", `authors: "@ana"`: "a",
		`search: "REEF"`: "ca", `search: "cafe"`: "b", `search: "reef", authors: ["@bo"]`: "c",
		`where: {type: {eq: "project"}}`: "", `where: {type: {eqi: "project"}}`: "a", `where: {type: {neq: "list"}}`: "ca",
		`where: {type: {in: ["list"]}}`: "b", `where: {type: {ini: ["LIST", "project"]}}`: "ba", `where: {type: {in: []}}`: "",
		`where: {type: {isNull: true}}`: "c", `where: {type: {isNull: false}}`: "ba",
		`where: {type: {eq: null, in: null}, title: null, _or: null, _and: null}`:       "cba",
		`where: {title: {contains: "REEF", startsWith: "cor"}}`:                         "a",
		`where: {createdAt: {gt: "2026-01-01T10:00:00Z", lte: "2026-01-01T11:00:00Z"}}`: "b",
		`where: {uri: {in: []}}`: "", `where: {uri: {in: ["at://@bo/org.hypercerts.collection/b", "junk"]}}`: "b",
		`where: {did: {in: ["@ana", "@cy"]}}`: "a", `where: {_or: []}`: "", `where: {_and: []}`: "cba",
		`where: {did: {eq: "@bo"}, _or: [{type: {eq: "Project"}}, {_and: [{_or: {type: {isNull: true}}}]}]}`: "c",
	} {
		keys := slices.DeleteFunc(strings.Split(want, ""), func(s string) bool { return s == "" })
		r.ask(`{ orgHypercertsCollection(`+arguments+`) { totalCount edges { node { rkey } } } }`, nil).
			has("*.[totalCount,edges.#.node.rkey]", `[%d,%s]`, len(keys), strings.ReplaceAll(fmt.Sprintf("%q", keys), " ", ","))
	}
	const byVariable = `query($where: OrgHypercertsCollectionWhereInput) { orgHypercertsCollection(where: $where) { totalCount } }`
	r.ask(byVariable, vars{"where": vars{"_or": []vars{{"did": vars{"in": dids(1000)[1:]}}}, "title": vars{"eq": nil}}}).has("*.totalCount", `2`)
	r.ask(byVariable, vars{"where": vars{"createdAt": vars{"gt": "soon"}}}).fails(http.StatusOK, "BAD_USER_INPUT")

	params := url.Values{"query": {byVariable}, "variables": {`{"where":{"type":{"eq":"list"}}}`}}
	r.send(http.MethodGet, "/graphql?"+params.Encode(), "", nil).has("*.totalCount", `1`)
}

// fill writes activities that share one time, with titles that sort against their keys.
func (r *rig) fill(count int, extra string) {
	frames := make([][]byte, count)
	for i := range frames {
		body := fmt.Sprintf(`{"title":"%03d\n","shortDescription":"s","workScope":"w%d","createdAt":"2026-01-01T00:00:00Z"%s}`, count-i, i, extra)
		frames[i] = simnet.Create(r.time.UnixMicro(), ana, activities, fmt.Sprintf("%03d", i), body)
	}
	r.Feed(frames...)
}

func TestPagingVisitsEachRecordOnce(t *testing.T) {
	r := start(t)
	const count = 130
	r.fill(count, "")
	const query = `query($first: Int, $after: String, $by: OrgHypercertsClaimActivitySortField, $way: SortDirection) {
		page: orgHypercertsClaimActivity(first: $first, after: $after, sortBy: $by, sortDirection: $way) {
			totalCount edges { cursor node { rkey } } pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }`
	first := r.ask(query, nil).has("page.edges.#", `20`).Get("data.page.pageInfo.endCursor").Str
	for _, order := range []struct {
		by, way string
		rising  bool
	}{{"sortAt", "DESC", false}, {"sortAt", "ASC", true}, {"title", "DESC", true}, {"title", "ASC", false}} {
		var keys []string
		variables := vars{"first": 26, "by": order.by, "way": order.way}
		for more := true; more && len(keys) <= count; {
			page := r.ask(query, variables).has("page.[totalCount,pageInfo.hasPreviousPage]", `[%d,%t]`, count, keys != nil)
			page.has("page.pageInfo.[startCursor,endCursor]", "%s", page.Get("data.page.edges.[0.cursor,25.cursor]").Raw)
			for _, key := range page.Get("data.page.edges.#.node.rkey").Array() {
				keys = append(keys, key.Str)
			}
			variables["after"], more = page.Get("data.page.pageInfo.endCursor").Str, page.Get("data.page.pageInfo.hasNextPage").Bool()
		}
		if !order.rising {
			slices.Reverse(keys)
		}
		if len(keys) != count || !slices.IsSorted(keys) || len(slices.Compact(keys)) != count {
			t.Errorf("%v gave %v", order, keys)
		}
	}
	for _, variables := range []vars{{"after": "junk"}, {"after": first[:len(first)-1]}, {"after": first, "by": "title"}, {"after": first, "way": "ASC"}} {
		r.ask(query, variables).fails(http.StatusOK, "INVALID_CURSOR")
	}
	r.ask(`query($after: String) { orgHypercertsCollection(after: $after) { totalCount } }`, vars{"after": first}).fails(http.StatusOK, "INVALID_CURSOR")
}

func TestFeed(t *testing.T) {
	r := start(t)
	r.put(ana, profiles, "self", `"displayName":"Ana"`)
	project := r.put(ana, projects, "p", `"title":"Coast","items":[{"itemIdentifier":%v}]`, r.activity(ana, "a", "Reef"))
	award := r.endorse(ana, "e", bo)
	far := r.put(bo, activities, "far", `"title":"t","shortDescription":"s","createdAt":"9999-12-31T23:59:59-12:00"`)
	const query = `query($authors: [String!]!, $first: Int, $after: String, $kinds: [String!], $by: FollowerEventsSort) {
		feed: followerEvents(authors: $authors, first: $first, after: $after, kinds: $kinds, sortBy: $by) {
			edges { cursor node { id kind subjectUri uri cid did sortAt createdAt actor { did displayName } } } pageInfo { hasNextPage endCursor } } }`
	authors := []string{ana, bo, ana}
	r.ask(query, vars{"authors": authors, "by": nil, "kinds": nil}).
		has("feed.edges.#.node.kind", `["cert.create","endorsement.award","project.created_with_cert"]`).
		has("feed.edges.2.node", `{"id":%[1]q,"kind":"project.created_with_cert","subjectUri":%[1]q,"uri":%[1]q,"cid":%q,"did":"@ana","sortAt":%q,"createdAt":%q,
			"actor":{"did":"@ana","displayName":"Ana"}}`, project.uri, project.cid, strings.Replace(project.createdAt, "Z", ".000000Z", 1), project.createdAt)
	r.ask(query, vars{"authors": authors, "kinds": []string{"endorsement.award", "unknown"}}).has("feed.edges.#.node.id", `[%q]`, award.uri)
	r.ask(query, vars{"authors": []string{}}).has("feed", `{"edges":[],"pageInfo":{"hasNextPage":false,"endCursor":null}}`)

	for _, mode := range []struct{ by, other, prefix string }{{"SORT_AT", "CREATED_AT", "v1:feed-lw:2"}, {"CREATED_AT", "SORT_AT", "v1:created_at:10000-01-01T"}} {
		cursor := r.ask(query, vars{"authors": authors, "first": 1, "by": mode.by}).
			has("feed.[edges.#.node.id,pageInfo.hasNextPage]", `[[%q],true]`, far.uri).Get("data.feed.pageInfo.endCursor").Str
		if !strings.HasPrefix(cursor, mode.prefix) {
			t.Errorf("cursor %q does not begin %q", cursor, mode.prefix)
		}
		r.ask(query, vars{"authors": authors, "after": cursor, "by": mode.by}).has("feed.edges.#.node.id", `[%q,%q]`, award.uri, project.uri)
		r.ask(query, vars{"authors": authors, "after": cursor, "by": mode.other}).fails(http.StatusOK, "INVALID_CURSOR")
	}
	r.fill(60, "")
	r.ask(query, vars{"authors": append(dids(500), ana), "first": 100}).has("feed.edges.#", `50`)
	r.ask(query, vars{"authors": dids(501)}).fails(http.StatusOK, "AUTHORS_FILTER_TOO_LARGE")
}

func TestClosure(t *testing.T) {
	r := start(t)
	r.endorse(ana, "1", bo)
	r.endorse(ana, "2", cy)
	r.endorse(cy, "1", dee)
	r.endorse(bo, "1", dee)
	r.endorse(dee, "1", ana)
	r.put(dee, profiles, "self", `"displayName":"Dee"`)
	const query = `query($viewer: String!, $degree: Int!) {
		endorsementClosure(viewer: $viewer, degree: $degree) { truncated accounts { did degree via issuer { displayName } } } }`
	r.ask(query, vars{"viewer": ana, "degree": 3}).has("endorsementClosure", `{"truncated":false,"accounts":[
		{"did":"@bo","degree":1,"via":[],"issuer":{"displayName":null}}, {"did":"@cy","degree":1,"via":[],"issuer":{"displayName":null}},
		{"did":"@dee","degree":2,"via":["@bo","@cy"],"issuer":{"displayName":"Dee"}}]}`)
	r.ask(query, vars{"viewer": "ana.example", "degree": 1}).fails(http.StatusOK, "INVALID_VIEWER_DID")
	r.ask(query, vars{"viewer": ana, "degree": 0}).fails(http.StatusOK, "INVALID_DEGREE")
	r.ask(query, vars{"viewer": ana, "degree": 4}).fails(http.StatusOK, "INVALID_DEGREE")
}
