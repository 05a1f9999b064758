package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// maxWanted is the most filters that a Jetstream server accepts.
const maxWanted = 100

// withheld are the options that a URL copied from another consumer may have. They would
// change the format, leave out events in silence, or start where that consumer was.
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
	seqKey  record.MetaKey
	leftAt  int64 // the cursor at which its frames last made us leave, or -1

	pause       time.Duration // for which it went unprobed after the last return that failed
	pausedUntil time.Time
}

// decode refuses an event of the wrong version, since its host has then misread our filter and cursor.
func (h *host) decode(frame []byte, now time.Time) (event, error) {
	if h.dialect == firehose {
		return decodeFirehose(frame, h.wanted, now)
	}
	e, err := decodeJetstream(frame, now)
	if err == nil && e.v2 != (h.dialect == v2) {
		err = errOtherVersion
	}
	return e, err
}

// at returns the address that starts at a cursor.
func (h *host) at(cursor int64) *url.URL {
	address, query := h.address, h.address.Query()
	query.Set("cursor", strconv.FormatInt(cursor, 10))
	address.RawQuery = query.Encode()
	return &address
}

func isV2(address *url.URL) bool { return strings.HasSuffix(address.Path, "/xrpc/"+subscribeEvents) }

// parseHosts checks the operator's URLs and adds the collections to each.
func parseHosts(urls []string, collections []syntax.NSID) ([]host, error) {
	if len(urls) == 0 {
		return nil, errors.New("no Jetstream URL is set")
	}
	hosts := make([]host, len(urls))
	for i, text := range urls {
		address, err := url.Parse(text)
		if err != nil || address.Host == "" || address.Scheme != "ws" && address.Scheme != "wss" {
			// The parser's error would quote the URL, password and all.
			return nil, fmt.Errorf("Jetstream URL number %d must look like wss://host/xrpc/%s or wss://host/subscribe", i+1, subscribeEvents)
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
	h := host{seqKey: record.StreamSeq(address.Host), leftAt: -1}
	switch {
	case IsFirehose(address):
		name = address.Host + address.Path
		h.dialect, h.id, h.seqKey = firehose, firehoseIDs, record.StreamSeq(name)
		h.wanted, collections = collections, nil
	case isV2(address):
		// The path tells it from v1 on the same machine, which moves the cursor without the seq.
		h.dialect, filter, name = v2, "collections", address.Host+address.Path
		for old, name := range map[string]string{"wantedCollections": "collections", "wantedDids": "dids"} {
			query[name] = append(query[name], query[old]...)
			query.Del(old)
		}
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

// Hosts are listed in order of preference, since a v2 host tells of resyncs that a v1 host leaves out. A host that
// fails is left for the next. While on any but the first, the run probes all the earlier ones in rounds, and goes
// back to the earliest that passes. A host may pass every probe and still fail in use. If it does so soon after a
// return, the one that worked is taken again, and the failed one goes unprobed for four times as long each time.

// longestPause is the longest that a host goes unprobed.
const longestPause = 30 * time.Minute

// An earlierHost ends a connection without a failure. It is the index of the host to go back to.
type earlierHost int

func (earlierHost) Error() string { return "an earlier host answers again" }

// watch probes hosts in rounds for as long as s is open, and ends s for the first of them that passes.
// It runs beside the reader, so it gets copies of what that changes.
func (r *jetstreamRun) watch(s *socket, hosts []host, began int64) {
	for sleep(s.ctx, s.pace.round) {
		from := cmp.Or(r.monitor.Status().Cursor, began) - rewind.Microseconds()
		passed := make([]bool, len(hosts))
		var probes sync.WaitGroup
		for i, h := range hosts {
			if time.Now().After(h.pausedUntil) {
				probes.Go(func() { passed[i] = h.keepsUp(s.ctx, r.dialer, from) })
			}
		}
		probes.Wait()
		if i := slices.Index(passed, true); i >= 0 {
			s.end(earlierHost(i))
		}
	}
}

// keepsUp reports whether h replays from a time, has an event that recent by both its own
// clock and the event's, and stays connected for a whole trial without a bad frame.
func (h *host) keepsUp(ctx context.Context, d dialer, from int64) (recent bool) {
	ctx, cancel := context.WithTimeout(ctx, d.pace.trial)
	defer cancel()
	err := d.probe(ctx, h.at(from), 2*d.pace.trial, func(frame []byte) (bool, error) {
		e, err := h.decode(frame, time.Now())
		if isGarbled(err) || errors.Is(err, errOutdated) {
			return true, err
		}
		recent = recent || (e.ahead || e.timeUS >= from) && e.happened >= from-lagStep.Microseconds()
		return false, nil
	})
	return err == nil && recent && ctx.Err() != nil
}

// leave picks the host that follows a failed one.
func (r *jetstreamRun) leave() {
	h, pace := r.host(), r.dialer.pace
	if time.Since(r.returned) < 2*pace.quiet {
		h.pause = min(max(4*h.pause, pace.round), longestPause)
		h.pausedUntil = time.Now().Add(h.pause)
		r.moveTo(r.fallback)
		return
	}
	h.pause = 0
	r.moveTo((r.current + 1) % len(r.hosts))
}

func (r *jetstreamRun) moveTo(host int) {
	r.current, r.returned = host, time.Time{}
	r.quietLeft, r.strayed = r.dialer.pace.quiet, 0
}
