// Package promised works out what the public keys must hold from a server's answers alone.
// It imports nothing of the product, so that it stays a second opinion.
package promised

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"
)

// Keys has the members of each key, less its prefix, with their scores or values.
type Keys = map[string]map[string]string

// Kinds has the first word of every kind of key.
var Kinds = []string{"dids", "by", "feed", "actor", "label"}

// FeedLength is how many events a feed's key keeps.
const FeedLength = 100

// By asks the server at a URL about some kinds of key. No answer lists the accounts
// or what is labelled, so subjects must have every DID and URI that may matter.
func By(server string, subjects []string, kinds ...string) (Keys, error) {
	a := &asker{server: server, keys: Keys{}}
	subjects = slices.Compact(slices.Sorted(slices.Values(subjects)))
	dids := slices.DeleteFunc(slices.Clone(subjects), func(subject string) bool { return !strings.HasPrefix(subject, "did:") })
	ask := map[string]func(){
		"dids": a.endorsers, "by": func() { a.endorsed(dids) }, "feed": func() { a.feeds(dids) },
		"actor": func() { a.actors(dids) }, "label": func() { a.labels(subjects) },
	}
	for _, kind := range kinds {
		ask[kind]()
	}
	return a.keys, a.err
}

// Subjects returns the DIDs and URIs in the names of a store's rows of accounts and labels.
func Subjects(rows []string) (subjects []string) {
	for _, row := range rows {
		_, id, _ := strings.Cut(row, "db:row:")
		words := strings.Split(id[len("a:"):], " ") // a label's has its source first
		subjects = append(subjects, words[min(1, len(words)-1)])
	}
	return subjects
}

// Only returns the keys of some kinds.
func Only(keys Keys, kinds ...string) Keys {
	keys = maps.Clone(keys)
	maps.DeleteFunc(keys, func(key string, _ map[string]string) bool {
		kind, _, _ := strings.Cut(key, ":")
		return !slices.Contains(kinds, kind)
	})
	return keys
}

// Changed returns the sorted names of the keys that are not the same in both.
func Changed(one, other Keys) []string {
	both := Keys{}
	maps.Copy(both, one)
	maps.Copy(both, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool { return maps.Equal(one[key], other[key]) })
}

// Beyond returns the members that one key has and another lacks, or has with another value.
func Beyond(one, other map[string]string) map[string]string {
	one = maps.Clone(one)
	maps.DeleteFunc(one, func(member, value string) bool {
		otherValue, found := other[member]
		return found && value == otherValue
	})
	return one
}

// Compare describes the first key that Redis holds otherwise than was promised.
func Compare(held, want Keys) error {
	wrong := Changed(held, want)
	if len(wrong) == 0 {
		return nil
	}
	key := wrong[0]
	return fmt.Errorf("%d keys differ from the API's answers; %q lacks %q, and should not have %q",
		len(wrong), key, Beyond(want[key], held[key]), Beyond(held[key], want[key]))
}

// An asker has only empty answers after its first error.
type asker struct {
	server string
	keys   Keys
	err    error
}

func (a *asker) add(key, member, value string) {
	if a.keys[key] == nil {
		a.keys[key] = map[string]string{}
	}
	a.keys[key][member] = value
}

func (a *asker) endorsers() {
	for _, subject := range a.list("/endorsements/top?", "subjects.#.subject") {
		for _, did := range a.list("/endorsements?subject="+url.QueryEscape(subject), "endorsers") {
			a.add("dids:"+subject, did, "")
		}
	}
}

func (a *asker) endorsed(dids []string) {
	for _, did := range dids {
		for _, subject := range a.list("/endorsements/by?did="+url.QueryEscape(did), "subjects") {
			a.add("by:"+did, subject, "")
		}
	}
}

func (a *asker) feeds(dids []string) {
	const query = `query($did: String!, $after: String) { followerEvents(authors: [$did], first: 50, after: $after) {
		edges { node { kind uri sortAt } } pageInfo { hasNextPage endCursor } } }`
	for _, did := range dids {
		variables := map[string]any{"did": did}
		for more := true; more && len(a.keys["feed:"+did]) < FeedLength; {
			page := a.query(query, variables).Get("followerEvents")
			for _, event := range page.Get("edges.#.node").Array() {
				at, _ := time.Parse(time.RFC3339Nano, event.Get("sortAt").Str)
				a.add("feed:"+did, event.Get("kind").Str+" "+event.Get("uri").Str, strconv.FormatInt(at.UnixMicro(), 10))
			}
			more, variables["after"] = page.Get("pageInfo.hasNextPage").Bool(), page.Get("pageInfo.endCursor").Str
		}
	}
}

func (a *asker) actors(dids []string) {
	const query = `query($did: String!) { actorProfile(did: $did) { handle pds displayName description avatarCid bannerCid } }`
	for _, did := range dids {
		for field, value := range a.query(query, map[string]any{"did": did}).Get("actorProfile").Map() {
			if value.Str != "" {
				a.add("actor:"+did, field, value.Str)
			}
		}
	}
}

func (a *asker) labels(subjects []string) {
	const query, longest = `query($subjects: [String!]!) { externalLabels(subjects: $subjects) { uri val } }`, 128
	for some := range slices.Chunk(subjects, 500) {
		for _, label := range a.query(query, map[string]any{"subjects": some}).Get("externalLabels").Array() {
			if value := label.Get("val").Str; value != "" && len(value) <= longest {
				a.add("label:"+value, label.Get("uri").Str, "")
			}
		}
	}
}

// list reads every page of a route.
func (a *asker) list(route, path string) (texts []string) {
	for cursor := ""; ; {
		page := a.send(http.MethodGet, route+"&limit=1000"+cursor, "")
		for _, text := range page.Get(path).Array() {
			texts = append(texts, text.Str)
		}
		if page.Get("cursor").Str == "" {
			return texts
		}
		cursor = "&cursor=" + url.QueryEscape(page.Get("cursor").Str)
	}
}

func (a *asker) query(query string, variables map[string]any) gjson.Result {
	body, _ := json.Marshal(map[string]any{"query": query, "variables": variables}) // the server refuses an empty one
	reply := a.send(http.MethodPost, "/graphql", string(body))
	if errors := reply.Get("errors"); errors.Exists() {
		a.err = fmt.Errorf("%s: %s", body, errors)
	}
	return reply.Get("data")
}

var client = &http.Client{Timeout: time.Minute}

func (a *asker) send(method, path, body string) (reply gjson.Result) {
	if a.err == nil {
		reply, a.err = send(method, a.server+path, body)
	}
	return reply
}

func send(method, address, body string) (gjson.Result, error) {
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return gjson.Result{}, fmt.Errorf("%s: %s: %s", address, response.Status, text)
	}
	return gjson.ParseBytes(text), err
}
