package atfund

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/base/fair"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

const (
	// maxHostnames bounds the look-ups that put one list in order.
	maxHostnames  = 1000
	lookupsAtOnce = 16
	// maxRounds has room for a list's hostnames, for the other hostnames and for the DIDs. New names may come for ever.
	maxRounds = 4
	// followsTimeout has room for the 200 pages of the longest list.
	followsTimeout = 20 * time.Second
)

func isDID(key string) bool { return strings.HasPrefix(key, "did:") }

// handleOf returns the handle that a key may be, or "". The host of a URL keeps its last dot.
func handleOf(key string) string {
	if isDID(key) {
		return ""
	}
	handle, _ := syntax.ParseHandle(strings.TrimSuffix(key, "."))
	return string(handle)
}

// An alias is the other name of a DID or a handle, where each names the other. It may be none, or not known.
type alias struct {
	name string
	err  error
}

// lookups are one request's questions to the network. They share one allowance of time.
type lookups struct {
	ctx     context.Context
	client  *network.Client
	answers map[string]alias
	rounds  int
	// timeLeft is how much longer the request may wait, and admitted whether it is among those that may.
	timeLeft time.Duration
	admitted bool
}

// lookupTime is a variable for tests.
var lookupTime = fair.LookupTime

func newLookups(ctx context.Context, client *network.Client) *lookups {
	return &lookups{ctx: ctx, client: client, answers: map[string]alias{}, timeLeft: lookupTime}
}

// cachedOnly has ended, so the network's client answers from its caches or not at all.
var cachedOnly = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// ask gives some look-ups part of the time that is left. If that passes before the request is admitted, they get only what is cached.
func (l *lookups) ask(wait time.Duration, lookUp func(context.Context)) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(l.ctx, wait)
	defer cancel()
	l.admitted = l.admitted || fair.Hold(ctx, fair.Lookups, true) == nil
	lookUp(ctx)
	l.timeLeft -= time.Since(began)
}

func (l *lookups) alias(ctx context.Context, name string) alias {
	names, err := l.client.Aliases(ctx, name)
	return alias{strings.Join(names, ""), err}
}

func parseAccount(parameter, text string) (syntax.AtIdentifier, error) {
	id, err := syntax.ParseAtIdentifier(strings.TrimPrefix(strings.TrimSpace(text), "@"))
	if err != nil {
		return "", reply.BadRequest("%s %.100q is neither a DID nor a handle", parameter, text)
	}
	return id, nil
}

func (l *lookups) resolve(parameter string, id syntax.AtIdentifier) (did syntax.DID, err error) {
	var account network.Account
	l.ask(l.timeLeft, func(ctx context.Context) { account, err = l.client.Resolve(ctx, id) })
	switch {
	case !l.admitted:
		return "", fair.ErrBusy
	case errors.Is(err, network.ErrNotFound):
		return "", reply.Problem(http.StatusNotFound, "%s %s: %v", parameter, id, err)
	case err != nil:
		return "", reply.Problem(http.StatusBadGateway, "could not resolve %s %s: %v", parameter, id, err)
	}
	return account.DID, nil
}

// account resolves the parameter did, which may be a handle.
func (l *lookups) account(x *index.Index, text string) (string, error) {
	id, err := parseAccount("did", text)
	if err != nil || id.IsDID() {
		return string(id), err
	}
	s := x.Acquire()
	stored, _ := s.Identify(string(id))
	s.Release()
	if stored != "" {
		return stored, nil
	}
	did, err := l.resolve("did", id)
	return string(did), err
}

// follows reads a viewer's follows, which have a time of their own once the viewer is resolved.
func (l *lookups) follows(text string) ([]syntax.DID, error) {
	viewer, err := parseAccount("viewer", text)
	if err != nil {
		return nil, err
	}
	if followed, err := l.client.Follows(cachedOnly, viewer); err == nil {
		return followed, nil
	}
	did, err := l.resolve("viewer", viewer)
	if err == nil && viewer.IsHandle() { // or Follows would resolve the DID, with all of its time
		_, err = l.resolve("viewer", did.AtIdentifier())
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(l.ctx, followsTimeout)
	defer cancel()
	followed, err := l.client.Follows(ctx, viewer)
	if err != nil {
		return nil, reply.Problem(http.StatusBadGateway, "could not read the follows of %s: %v", viewer, err)
	}
	return followed, nil
}

// A directory tells which names are one account, by a snapshot if it can and otherwise by
// the look-ups so far. It never waits. A name that neither has is noted as lacking.
type directory struct {
	snapshot *index.Snapshot
	lookups  *lookups
	lacking  []string

	// A survey gives handles the endorsed hostname of each DID that has one, and unasked the hostnames
	// that are yet to be looked up. partial says that some others failed, or were too many.
	surveyed, partial bool
	handles           map[string]string
	unasked           []string
}

// survey goes through the endorsed hostnames, to spare a request about many DIDs a look-up of
// each. A DID's handle changes a count only if it is endorsed, so once the accounts of all the
// endorsed hostnames are known, no DID needs one.
func (d *directory) survey() {
	d.surveyed, d.handles = true, map[string]string{}
	seen := 0
	for at := range mostEndorsed(d.snapshot, notDIDs, rank{}) {
		seen++
		if seen > maxHostnames {
			d.partial = true
			return
		}
		handle := handleOf(at.Subject)
		if handle == "" {
			continue
		}
		if answer, known := d.find(handle); known {
			d.handles[answer.name], d.partial = handle, d.partial || answer.err != nil
		} else {
			d.unasked = append(d.unasked, handle)
		}
	}
}

// find reports false for a name that has to be looked up.
func (d *directory) find(name string) (alias, bool) {
	switch did, handle := d.snapshot.Identify(name); {
	case did == name:
		return alias{name: handle}, true
	case did != "":
		return alias{name: did}, true
	case isDID(name) && d.surveyed && (d.handles[name] != "" || !d.partial && d.unasked == nil):
		return alias{name: d.handles[name]}, true
	}
	if answer, asked := d.lookups.answers[name]; asked {
		return answer, true
	}
	answer := d.lookups.alias(cachedOnly, name)
	return answer, answer.err != context.Canceled || d.lookups.rounds == maxRounds //nolint:errorlint // a look-up's own failure is wrapped
}

// identify returns the DID and the handle of the account that a key names. It
// returns neither unless each names the other.
func (d *directory) identify(key string) (did, handle string, err error) {
	name := key
	if !isDID(key) {
		name = handleOf(key)
	}
	if name == "" {
		return "", "", nil
	}
	switch answer, known := d.find(name); {
	case !known:
		d.lacking = append(d.lacking, name)
	case answer.err != nil:
		err = fmt.Errorf("could not merge %s: %w", key, answer.err)
	case answer.name != "" && isDID(key):
		return key, answer.name, nil
	case answer.name != "":
		return answer.name, name, nil
	}
	return "", "", err
}

// aliases returns the other keys that verifiably name the same account as one. A DID comes first.
func (d *directory) aliases(key string) ([]string, error) {
	did, handle, err := d.identify(key)
	if did == "" {
		return nil, err
	}
	names := []string{did, handle}
	if inUse(d.snapshot, handle+".") {
		names = append(names, handle+".")
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == key }), nil
}

// lookUpLacking asks the network, after the snapshot is released. It asks for the
// survey's hostnames in place of the DIDs, if they are fewer.
func (d *directory) lookUpLacking() {
	l, names, wait := d.lookups, d.lacking, d.lookups.timeLeft
	if d.surveyed {
		wait = wait * 2 / 3 // or one hostname that hangs would leave no time for the DIDs
		if hostnames := slices.DeleteFunc(slices.Clone(names), isDID); !d.partial && len(d.unasked) < len(names)-len(hostnames) {
			names = slices.Concat(hostnames, d.unasked)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	answers := make([]alias, len(names))
	l.ask(wait, func(ctx context.Context) {
		var group errgroup.Group
		group.SetLimit(lookupsAtOnce)
		for i, name := range names {
			group.Go(func() error {
				answers[i] = l.alias(ctx, name)
				return nil
			})
		}
		_ = group.Wait()
	})
	l.rounds++
	for i, name := range names {
		l.answers[name] = answers[i]
	}
}

// A merger knows which of a list's hostnames are accounts. The zero merger merges nothing.
//
// A merged row may rank above both its parts, so the merging must be known before any page
// is cut, and must be the same for every page. A hostname that could not be looked up keeps a
// row of its own. That row says so, and so does the row of a DID that it may belong to.
type merger struct {
	// hostnames has the DID of each one that was looked up.
	hostnames map[string]alias
	// parts has the subjects of each merged row, by its DID, which comes first.
	parts map[string][]string
	// cut says that the list has more hostnames than were looked up, and failed that a look-up did.
	cut, failed bool
	// digest differs between two mergers that group a list differently.
	digest string
}

// newMerger identifies the most endorsed hostnames of a list.
func newMerger(d *directory, l list) merger {
	d.survey()
	top := &page{limit: maxHostnames, onlyHandles: true}
	if d.partial || len(d.handles)+len(d.unasked) > 0 { // or nobody endorses a handle
		l(top, merger{})
		top.trim()
	}
	m := merger{hostnames: map[string]alias{}, parts: map[string][]string{}, cut: top.more()}
	for _, r := range top.rows {
		did, _, err := d.identify(r.at.Subject)
		m.hostnames[r.at.Subject], m.failed = alias{did, err}, m.failed || err != nil
	}
	sum := sha256.New()
	for _, hostname := range slices.Sorted(maps.Keys(m.hostnames)) {
		did := m.hostnames[hostname].name
		if did == "" {
			continue
		}
		fmt.Fprintln(sum, hostname, did)
		if m.parts[did] == nil {
			m.parts[did] = []string{did}
		}
		m.parts[did] = append(m.parts[did], hostname)
	}
	m.digest = base64.RawURLEncoding.EncodeToString(sum.Sum(nil)[:9])
	return m
}

// group returns the DID of the merged row that a subject is part of, or "".
func (m merger) group(subject string) string {
	if m.parts[subject] != nil {
		return subject
	}
	return m.hostnames[subject].name
}

// aliases returns the other names of a row, with an error if it may lack one.
// A name that the list does not have still adds to the count of all endorsers.
func (m merger) aliases(d *directory, subject string) (aliases []string, err error) {
	if !isDID(subject) {
		if answer, asked := m.hostnames[subject]; asked || handleOf(subject) == "" {
			return nil, answer.err
		}
		return nil, fmt.Errorf("could not merge %s: only the %d most endorsed hostnames of a list are looked up", subject, maxHostnames)
	}
	known := subject
	if parts := m.parts[subject]; parts != nil {
		known, aliases = parts[1], slices.Clone(parts[1:])
	}
	others, err := d.aliases(known)
	for _, name := range others {
		switch _, asked := m.hostnames[name]; {
		case m.group(name) == subject:
		case (asked || m.cut) && Count(d.snapshot, name) > 0:
			err = fmt.Errorf("could not merge %s: %s may have a row of its own", subject, name)
		default:
			aliases = append(aliases, name)
		}
	}
	slices.Sort(aliases)
	return aliases, err
}
