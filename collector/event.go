package collector

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/base/skip"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
	"endorsed/normalize"
)

const (
	// maxFrame is the size in bytes of the largest frame or line that is read.
	maxFrame = 5 << 20
	// maxLead is how far ahead of our clock an event's time can be believed.
	maxLead = 5 * time.Minute
	// subscribeEvents is the lexicon of Jetstream v2.
	subscribeEvents = "network.bsky.jetstream.subscribeEvents"
)

// Why a frame gives no event.
var (
	errOversized      = fmt.Errorf("longer than %d bytes", maxFrame)
	errMalformed      = errors.New("not an event")
	errNoAccount      = errors.New("a frame names no account")
	errOtherVersion   = fmt.Errorf("%w: it is of another Jetstream version than the URL's path", errMalformed)
	errUnknownMessage = errors.New("a message of an unknown type")
	errOutdated       = errors.New("OutdatedCursor")
)

// A hostError is a server's own reason for refusing or ending a connection.
type hostError struct{ name, message string }

func (e hostError) Error() string {
	return fmt.Sprintf("the host sent the error %.100q: %.200q", e.name, e.message)
}

func malformed(err error) error { return fmt.Errorf("%w: %w", errMalformed, err) }

// causeOf names the kind of an error from decoding.
func causeOf(err error) skip.Cause {
	switch {
	case errors.Is(err, errOversized):
		return oversizedFrame
	case errors.Is(err, errMalformed):
		return malformedFrame
	case errors.Is(err, errUnknownMessage):
		return unknownMessage
	}
	return invalidEvent
}

// isGarbled reports whether an error from decoding is the host's fault. What an author can
// cause is not, such as a record that nests too deep, for which the library has no named error.
func isGarbled(err error) bool {
	return errors.Is(err, errNoAccount) || errors.Is(err, errMalformed) && !strings.Contains(err.Error(), "exceeded max depth")
}

// An event is a decoded frame of Jetstream or of a firehose. It shares no memory with the frame.
type event struct {
	did     syntax.DID
	changes []record.Change
	invalid []error // the operations of a firehose's commit that were left out
	v2      bool

	seq      int64 // 0 if there is none to resume from
	timeUS   int64 // when the host saw it, or 0 if that cannot be believed
	ahead    bool  // the host's time is in the future, believed or not
	happened int64 // its own time, from a commit's rev or a notice, or 0
}

// An envelope is a frame of either version of Jetstream. The other formats are
// moved into the fields of v1, so that one function checks them all.
type envelope struct {
	DID      string  `json:"did"`
	TimeUS   int64   `json:"time_us"`
	Kind     string  `json:"kind"`
	Commit   commit  `json:"commit"`
	Account  *notice `json:"account"`
	Identity *notice `json:"identity"`

	Type    string  `json:"$type"` // only v2 has this and the rest
	Payload payload `json:"payload"`
	Error   string  `json:"error"`
	Message string  `json:"message"`
}

// A payload is the inside of a v2 message.
type payload struct {
	Type string `json:"$type"`
	Seq  int64  `json:"seq"`
	DID  string `json:"did"`
	Time string `json:"time"`
	commit
	Account  *notice `json:"account"`
	Identity *notice `json:"identity"`
	Name     string  `json:"name"`
}

type commit struct {
	Rev        string  `json:"rev"`
	Operation  string  `json:"operation"`
	Collection string  `json:"collection"`
	RKey       string  `json:"rkey"`
	Record     rawJSON `json:"record"`
	CID        string  `json:"cid"`
}

// A notice is the inside of an account or identity event.
type notice struct {
	Seq    int64  `json:"seq"`
	Time   string `json:"time"`
	Active *bool  `json:"active"`
	Status string `json:"status"`
	Handle string `json:"handle"`
}

// rawJSON is a value's own text.
type rawJSON string

func (r *rawJSON) UnmarshalJSON(text []byte) error {
	*r = rawJSON(text)
	return nil
}

// lenient leaves the inside of a record for the writer to validate.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// decodeJetstream decodes a frame of either version that arrived at now.
func decodeJetstream(frame []byte, now time.Time) (event, error) {
	if len(frame) > maxFrame {
		return event{}, errOversized
	}
	var in envelope
	err := json.Unmarshal(frame, &in, lenient)
	if in.Type != "" { // this goes first, since an unknown message may have any shape
		if err := in.unwrap(); err != nil {
			return event{}, err
		}
	}
	if err != nil {
		return event{}, malformed(err)
	}
	return in.event(now)
}

// unwrap moves a v2 event to where v1 has it. An error says what the frame is instead.
func (in *envelope) unwrap() error {
	p := &in.Payload
	kind := strings.TrimPrefix(p.Type, subscribeEvents)
	switch {
	case in.Type == "error":
		return hostError{in.Error, in.Message}
	case in.Type != "message":
		return fmt.Errorf("%w: a frame of the type %.80q", errMalformed, in.Type)
	case kind == "":
		return fmt.Errorf("%w: its payload has no type", errMalformed)
	case kind == "#commit" && p.Operation == "":
		return fmt.Errorf("%w: a commit has no operation", errMalformed)
	case kind == "#info" && p.Name == "OutdatedCursor":
		return errOutdated
	case kind != "#commit" && kind != "#account" && kind != "#identity" && kind != "#sync":
		return fmt.Errorf("%w: %.80q", errUnknownMessage, p.Type)
	}
	in.Kind, in.DID, in.Commit, in.Account, in.Identity = kind[1:], p.DID, p.commit, p.Account, p.Identity
	in.TimeUS, _ = normalize.Time(p.Time) // without one, the event still counts
	return nil
}

func (in *envelope) event(now time.Time) (event, error) {
	did, err := syntax.ParseDID(in.DID)
	if err != nil {
		return event{}, fmt.Errorf("%w: %w", errNoAccount, err)
	}
	e := event{did: did, v2: in.Type != ""}
	if seq := in.Payload.Seq; seq > 0 && seq < leastTime {
		e.seq = seq
	}
	var change record.Change
	switch {
	case in.Kind == "commit":
		write, err := in.Commit.write(did)
		if err != nil {
			return event{}, err
		}
		change, e.happened = write, write.Rev.Time().UnixMicro()
	case in.Kind == "account":
		if in.Account == nil || in.Account.Active == nil {
			return event{}, errors.New(`an account event needs a boolean "active"`)
		}
		status := record.StatusOf(*in.Account.Active, in.Account.Status)
		change = record.AccountEvent{DID: did, Status: status, Stamp: e.stamp(in.Account, in.TimeUS, now)}
	case in.Kind == "identity":
		identity := cmp.Or(in.Identity, &notice{})
		handle, _ := syntax.ParseHandle(identity.Handle) // it is only a hint
		change = record.IdentityEvent{DID: did, Handle: handle.Normalize(), Stamp: e.stamp(identity, in.TimeUS, now)}
	case in.Kind == "sync" && e.v2:
		change = record.Resync{DID: did}
	default:
		return event{}, fmt.Errorf("unknown kind %.40q", in.Kind)
	}
	e.changes = append(make([]record.Change, 0, 3), change) // with room for the cursor and the seq
	e.believe(in.TimeUS, now)
	return e, nil
}

// believe takes the host's time for e. A time so far ahead that a reconnection would not rewind
// to the present is taken only if the event's own time agrees, which suggests that our clock is slow.
func (e *event) believe(timeUS int64, now time.Time) {
	at, lead := time.UnixMicro(timeUS), rewind
	if at.Sub(time.UnixMicro(e.happened)).Abs() <= rewind {
		lead = maxLead
	}
	e.ahead = at.Sub(now) > rewind
	if timeUS > 0 && at.Sub(now) <= lead {
		e.timeUS = timeUS
	}
}

// stamp dates a notice that the host saw at arrived, and keeps the notice's own time in e.
func (e *event) stamp(n *notice, arrived int64, now time.Time) record.Stamp {
	if arrived <= 0 || arrived > now.Add(rewind).UnixMicro() {
		arrived = now.UnixMicro()
	}
	stamp := record.Stamp{At: arrived, Seq: n.Seq, Arrived: arrived}
	if at, ok := normalize.Time(n.Time); ok {
		stamp.At, e.happened = min(at, arrived), at
	}
	return stamp
}

func (c *commit) write(did syntax.DID) (record.Write, error) {
	ref, badRef := record.ParseRef("at://" + string(did) + "/" + c.Collection + "/" + c.RKey)
	rev, badRev := syntax.ParseTID(c.Rev)
	switch err := cmp.Or(badRef, badRev); {
	case err != nil:
		return record.Write{}, err
	case c.Operation == "delete":
		return record.Write{Ref: ref, Rev: rev}, nil
	case c.Operation != "create" && c.Operation != "update":
		return record.Write{}, fmt.Errorf("unknown operation %.40q", c.Operation)
	case !lexicon.IsCID(c.CID):
		return record.Write{}, errors.New("a commit lacks a valid CID")
	}
	// Even a missing or senseless record supersedes the version before it.
	return record.Write{Ref: ref, Rev: rev, CID: syntax.CID(c.CID), Body: string(c.Record)}, nil
}
