package collector

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// maxWanted is the most filters that a Jetstream server accepts.
const maxWanted = 100

// withheld are the options that a URL copied from another consumer may have. They would
// change the wire, leave out events in silence, or start where that consumer was.
var withheld = []string{"compress", "zstdDictionary", "requireHello", "maxMessageSizeBytes", "kinds", "cursor"}

// A dialect is what a host speaks, going by its URL's path.
type dialect int

const (
	v1 dialect = iota
	v2
	firehose
)

// A host is one of the operator's URLs, ready to dial but for its cursor.
type host struct {
	address url.URL
	dialect dialect
	wanted  []syntax.NSID // for a firehose, which has no filter of its own
	id      int64         // for record.CursorHost
	seqMark record.MetaKey
	leftAt  int64 // the cursor at which its frames last made us leave, or -1

	pause       time.Duration // for which it went unprobed after the last return that failed
	pausedUntil time.Time
}

// at returns the address that starts at a cursor.
func (h *host) at(cursor int64) *url.URL {
	address, query := h.address, h.address.Query()
	query.Set("cursor", strconv.FormatInt(cursor, 10))
	address.RawQuery = query.Encode()
	return &address
}

func isV2(address *url.URL) bool { return strings.HasSuffix(address.Path, "/xrpc/"+subscribeEvents) }

// subscriptions checks the operator's URLs and adds the collections to each.
func subscriptions(urls []string, collections []syntax.NSID) ([]host, error) {
	if len(urls) == 0 {
		return nil, errors.New("no Jetstream URL is set")
	}
	hosts := make([]host, len(urls))
	for i, text := range urls {
		address, err := url.Parse(text)
		if err != nil || address.Host == "" || address.Scheme != "ws" && address.Scheme != "wss" {
			// The parser's error would quote the URL, password and all.
			return nil, fmt.Errorf("the Jetstream URL in place %d must look like wss://host/xrpc/%s or wss://host/subscribe", i+1, subscribeEvents)
		}
		if IsFirehose(address) && len(urls) > 1 {
			return nil, ErrNotAlone
		}
		hosts[i] = newHost(address, collections)
	}
	return hosts, nil
}

func newHost(address *url.URL, collections []syntax.NSID) host {
	query, filter, name := address.Query(), "wantedCollections", address.Host
	for _, option := range withheld {
		query.Del(option)
	}
	h := host{seqMark: record.StreamSeq(address.Host), leftAt: -1}
	switch {
	case IsFirehose(address):
		name = address.Host + address.Path
		h.dialect, h.id, h.seqMark = firehose, firehoseIDs, record.StreamSeq(name)
		h.wanted, collections = collections, nil
	case isV2(address):
		// The path tells it from v1 on the same machine, which moves the cursor without the seq.
		h.dialect, filter, name = v2, "collections", address.Host+address.Path
		translate(query)
	}
	for _, collection := range collections {
		query.Add(filter, string(collection))
	}
	query[filter] = fitFilters(query[filter])
	address.RawQuery = query.Encode()
	h.address = *address
	h.id += 1 + int64(crc32.ChecksumIEEE([]byte(name)))
	return h
}

// translate gives v1's filters their v2 names.
func translate(query url.Values) {
	for v1, v2 := range map[string]string{"wantedCollections": "collections", "wantedDids": "dids"} {
		query[v2] = append(query[v2], query[v1]...)
		query.Del(v1)
	}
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
