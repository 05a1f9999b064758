package collector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const (
	wantedCollections = "wantedCollections"
	// maxWanted is the most filters that a Jetstream server accepts.
	maxWanted = 100
)

// subscriptions checks the operator's URLs and adds the collections to each.
func subscriptions(urls []string, collections []syntax.NSID) ([]url.URL, error) {
	if len(urls) == 0 {
		return nil, errors.New("no Jetstream URL is set")
	}
	hosts := make([]url.URL, len(urls))
	for i, text := range urls {
		address, err := url.Parse(text)
		if err != nil || address.Host == "" || address.Scheme != "ws" && address.Scheme != "wss" {
			// The parser's error would quote the URL, password and all.
			return nil, fmt.Errorf("the Jetstream URL in place %d must look like wss://host/subscribe", i+1)
		}
		query := address.Query()
		for _, collection := range collections {
			query.Add(wantedCollections, string(collection))
		}
		query[wantedCollections] = fitFilters(query[wantedCollections])
		address.RawQuery = query.Encode()
		hosts[i] = *address
	}
	return hosts, nil
}

// fitFilters widens filters to prefixes until a server will take them. Where
// even that fails it returns none, which asks for everything.
func fitFilters(filters []string) []string {
	filters = slices.Compact(slices.Sorted(slices.Values(filters)))
	for len(filters) > maxWanted {
		prefix, ok := narrowestShared(filters)
		if !ok {
			return nil
		}
		filters = slices.DeleteFunc(filters, func(filter string) bool { return strings.HasPrefix(filter, prefix) })
		filters = append(filters, prefix+"*")
	}
	return filters
}

// narrowestShared finds the deepest prefix, such as "org.example.", that
// several filters share, and so lets in the least that nobody asked for.
func narrowestShared(filters []string) (string, bool) {
	depth := func(prefix string) int { return strings.Count(prefix, ".") }
	covers := map[string]int{}
	for _, filter := range filters {
		for i, c := range filter {
			if c == '.' {
				covers[filter[:i+1]]++
			}
		}
	}
	maps.DeleteFunc(covers, func(prefix string, n int) bool { return n < 2 || depth(prefix) < 2 })
	if len(covers) == 0 {
		return "", false
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(covers)), func(a, b string) int {
		return cmp.Or(depth(a)-depth(b), covers[a]-covers[b], strings.Compare(a, b))
	}), true
}
