package index_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/testing/simnet"
)

type row struct {
	Reason  index.Reason
	Subject string
	Count   int
	Latest  string
	Age     time.Duration
}

func (w *world) notifies(did string, reasons []index.Reason, want ...row) {
	w.t.Helper()
	w.flush()
	var got []row
	for _, n := range w.Notifications(did, reasons) {
		got = append(got, row{n.Reason, n.Subject, n.Count, n.Latest.URI(), start.Sub(time.UnixMicro(n.SortAt))})
	}
	same(w.t, "notifications", got, want)
}

func ago(d time.Duration) string { return stamp(start.Add(-d)) }

func TestEveryReasonNotifiesOthersOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	cert, second := uriOf(alder, activity, "mine"), uriOf(alder, activity, "second")
	endorsement := ref(w.put(daisy, definition, "1", nil).uri)
	prize := ref(w.put(daisy, definition, "2", object{"badgeType": "award"}).uri)
	info := w.put(daisy, contributor, "1", object{"identifier": alder})
	given := w.put(alder, award, "given", object{"badge": prize, "subject": birch})
	named := func(identities ...any) object {
		var list []object
		for _, identity := range identities {
			list = append(list, object{"contributorIdentity": identity})
		}
		return object{"contributors": list}
	}
	const itself = "the record"
	for i, c := range []struct {
		nsid    string
		fields  object
		reason  index.Reason
		subject string
	}{
		{legacy, object{"subject": object{"did": alder}}, index.Endorsed, ""},
		{legacy, object{"subject": object{"did": alder, "uri": cert}}, index.Endorsed, cert},
		{award, object{"badge": endorsement, "subject": object{"did": alder}}, index.Endorsed, ""},
		{award, object{"badge": endorsement, "subject": ref(cert)}, index.Endorsed, cert},
		{award, object{"badge": prize, "subject": alder}, index.Awarded, ""},
		{response, object{"badgeAward": ref(given.uri)}, index.Answered, given.uri},
		{follow, object{"subject": alder}, index.Followed, ""},
		{evaluation, object{"subject": ref(cert)}, index.Replied, cert},
		{measurement, object{"subjects": []object{ref(uriOf(cedar, activity, "1")), ref(cert), ref(second)}}, index.Replied, cert},
		{attachment, object{"subjects": []object{ref(cert), ref(cert)}}, index.Replied, cert},
		{activity, named(alder, object{"identity": alder}, ref(info.uri)), index.Contributed, itself},
		{activity, named(ref(info.uri)), index.Contributed, itself},
	} {
		w.put(alder, c.nsid, fmt.Sprint(i), c.fields)
		d := w.put(birch, c.nsid, fmt.Sprint(i), c.fields)
		if c.subject == itself {
			c.subject = d.uri
		}
		w.shuffle()
		w.notifies(alder, index.Reasons, row{c.reason, c.subject, 1, d.uri, 0})
		w.notifies(alder, slices.DeleteFunc(slices.Clone(index.Reasons), func(r index.Reason) bool { return r == c.reason }))
		w.remove(d.uri)
	}
	w.put(cedar, response, "1", object{"badgeAward": ref(given.uri)})
	w.notifies(alder, index.Reasons)
}

func TestNotificationsGroupAndShrink(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	badge := ref(w.put(daisy, definition, "1", nil).uri)
	older := w.put(birch, legacy, "1", object{"subject": object{"did": alder}, "createdAt": ago(3 * time.Hour)})
	followed := w.put(daisy, follow, "1", object{"subject": alder, "createdAt": ago(2 * time.Hour)})
	newer := w.put(cedar, award, "1", object{"badge": badge, "subject": alder, "createdAt": ago(time.Hour)})
	follows := row{index.Followed, "", 1, followed.uri, 2 * time.Hour}
	w.notifies(alder, index.Reasons, row{index.Endorsed, "", 2, newer.uri, time.Hour}, follows)
	id := w.Notifications(alder, index.Reasons)[0].ID

	w.remove(newer.uri)
	w.notifies(alder, index.Reasons, follows, row{index.Endorsed, "", 1, older.uri, 3 * time.Hour})
	same(t, "the group's ID", w.Notifications(alder, index.Reasons)[1].ID, id)

	w.setStatus(birch, "deactivated")
	w.notifies(alder, index.Reasons, follows)

	w.put(daisy, follow, "1", object{"subject": cedar})
	w.notifies(alder, index.Reasons)
	w.notifies(cedar, index.Reasons, row{index.Followed, "", 1, followed.uri, 0})
}

func (w *world) listed(d *doc) record.Write {
	return record.Write{Ref: record.Ref{URI: d.uri}, Rev: syntax.TID(simnet.TID(w.tick())), CID: syntax.CID(d.cid), Body: d.Raw, Listed: true}
}

func TestOldHistoryIsNewsOnlyWhenStreamed(t *testing.T) {
	t.Parallel()
	const week, never = 7 * 24 * time.Hour, -1
	w := newWorld(t, 0)
	for i, c := range []struct {
		age    time.Duration
		listed bool
		want   time.Duration
	}{
		{week, false, week}, {week + time.Second, false, 0}, {-time.Minute, false, 0},
		{week, true, week}, {week + time.Second, true, never},
	} {
		did := simnet.DID(10 + i)
		d := w.put(birch, follow, fmt.Sprint(i), object{"subject": did, "createdAt": ago(c.age)})
		if c.listed { // the stream's copy comes second, and changes nothing
			w.MustCommit(w.listed(d))
		}
		if c.want == never {
			w.notifies(did, index.Reasons)
		} else {
			w.notifies(did, index.Reasons, row{index.Followed, "", 1, d.uri, c.want})
		}
	}
}

func TestTheFirst100ContributorsAreNotified(t *testing.T) {
	x := newDirect()
	author := simnet.DID(1000)
	again := ref(x.put(author, contributor, "1", object{"identifier": alder}))
	nobody := []object{{"contributorIdentity": "alder.test"}, {"contributorIdentity": again}, {"contributorIdentity": ref(uriOf(author, contributor, "2"))}}
	x.put(author, activity, "1", object{"contributors": append(nobody, contributors(150)...)})
	x.put(author, activity, "2", object{"contributors": contributors(201)})
	for n, want := range map[int]int{0: 1, 99: 1, 100: 0} {
		same(t, fmt.Sprint("contributor ", n), len(x.Notifications(simnet.DID(n), index.Reasons)), want)
	}
}
