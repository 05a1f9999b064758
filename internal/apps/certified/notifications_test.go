package certified_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"endorsed/internal/apps/certified"
	"endorsed/internal/index"
	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

type row struct {
	Reason  certified.Reason
	Subject string
	Count   int
	Latest  string
	Age     time.Duration
}

func (w *world) notifies(did string, reasons []certified.Reason, want ...row) {
	w.T.Helper()
	w.Flush()
	var got []row
	for n := range certified.Notifications(w.Snapshot(), did, reasons) {
		got = append(got, row{n.Reason, n.Subject, n.Count(), n.Latest.URI(), Start.Sub(time.UnixMicro(n.SortAt))})
	}
	Same(w.T, "notifications", got, want)
}

func allOf(s *index.Snapshot, did string) []certified.Notification {
	return slices.Collect(certified.Notifications(s, did, certified.Reasons))
}

func ago(d time.Duration) string { return Stamp(Start.Add(-d)) }

func TestEveryReasonNotifiesOthersOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	cert, second := URIOf(Alder, Activity, "mine"), URIOf(Alder, Activity, "second")
	endorsement := Ref(w.Put(Daisy, Definition, "1", nil).URI)
	prize := Ref(w.Put(Daisy, Definition, "2", Object{"badgeType": "award"}).URI)
	info := w.Put(Daisy, Contributor, "1", Object{"identifier": Alder})
	given := w.Put(Alder, Award, "given", Object{"badge": prize, "subject": Birch})
	named := func(identities ...any) Object {
		var list []Object
		for _, identity := range identities {
			list = append(list, Object{"contributorIdentity": identity})
		}
		return Object{"contributors": list}
	}
	const itself = "the record"
	for i, c := range []struct {
		nsid    string
		fields  Object
		reason  certified.Reason
		subject string
	}{
		{Legacy, Object{"subject": Object{"did": Alder}}, certified.Endorsed, ""},
		{Legacy, Object{"subject": Object{"did": Alder, "uri": cert}}, certified.Endorsed, cert},
		{Award, Object{"badge": endorsement, "subject": Object{"did": Alder}}, certified.Endorsed, ""},
		{Award, Object{"badge": endorsement, "subject": Ref(cert)}, certified.Endorsed, cert},
		{Award, Object{"badge": prize, "subject": Alder}, certified.Awarded, ""},
		{Response, Object{"badgeAward": Ref(given.URI)}, certified.Answered, given.URI},
		{Follow, Object{"subject": Alder}, certified.Followed, ""},
		{Evaluation, Object{"subject": Ref(cert)}, certified.Replied, cert},
		{Measurement, Object{"subjects": []Object{Ref(URIOf(Cedar, Activity, "1")), Ref(cert), Ref(second)}}, certified.Replied, cert},
		{Attachment, Object{"subjects": []Object{Ref(cert), Ref(cert)}}, certified.Replied, cert},
		{Activity, named(Alder, Object{"identity": Alder}, Ref(info.URI)), certified.Contributed, itself},
		{Activity, named(Ref(info.URI)), certified.Contributed, itself},
	} {
		w.Put(Alder, c.nsid, fmt.Sprint(i), c.fields)
		d := w.Put(Birch, c.nsid, fmt.Sprint(i), c.fields)
		if c.subject == itself {
			c.subject = d.URI
		}
		w.Shuffle()
		w.notifies(Alder, certified.Reasons, row{c.reason, c.subject, 1, d.URI, 0})
		w.notifies(Alder, slices.DeleteFunc(slices.Clone(certified.Reasons), func(r certified.Reason) bool { return r == c.reason }))
		w.Remove(d.URI)
	}
	w.Put(Cedar, Response, "1", Object{"badgeAward": Ref(given.URI)})
	w.notifies(Alder, certified.Reasons)
}

func TestNotificationsGroupAndShrink(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	badge := Ref(w.Put(Daisy, Definition, "1", nil).URI)
	older := w.Put(Birch, Legacy, "1", Object{"subject": Object{"did": Alder}, "createdAt": ago(3 * time.Hour)})
	followed := w.Put(Daisy, Follow, "1", Object{"subject": Alder, "createdAt": ago(2 * time.Hour)})
	newer := w.Put(Cedar, Award, "1", Object{"badge": badge, "subject": Alder, "createdAt": ago(time.Hour)})
	follows := row{certified.Followed, "", 1, followed.URI, 2 * time.Hour}
	w.notifies(Alder, certified.Reasons, row{certified.Endorsed, "", 2, newer.URI, time.Hour}, follows)
	id := allOf(w.Snapshot(), Alder)[0].ID

	w.Remove(newer.URI)
	w.notifies(Alder, certified.Reasons, follows, row{certified.Endorsed, "", 1, older.URI, 3 * time.Hour})
	Same(t, "the group's ID", allOf(w.Snapshot(), Alder)[1].ID, id)

	w.SetStatus(Birch, "deactivated")
	w.notifies(Alder, certified.Reasons, follows)

	w.Put(Daisy, Follow, "1", Object{"subject": Cedar})
	w.notifies(Alder, certified.Reasons)
	w.notifies(Cedar, certified.Reasons, row{certified.Followed, "", 1, followed.URI, 0})
}

func TestOldHistoryIsNewsOnlyWhenStreamed(t *testing.T) {
	t.Parallel()
	const week, never = 7 * 24 * time.Hour, -1
	w := newWorld(t, 0)
	for i, c := range []struct {
		age        time.Duration
		backfilled bool
		want       time.Duration
	}{
		{week, false, week}, {week + time.Second, false, 0}, {-time.Minute, false, 0},
		{week, true, week}, {week + time.Second, true, never},
	} {
		did := simnet.DID(10 + i)
		d := w.Put(Birch, Follow, fmt.Sprint(i), Object{"subject": did, "createdAt": ago(c.age)})
		if c.backfilled { // the stream's copy comes second, and changes nothing
			w.MustCommit(w.Backfilled(d))
		}
		if c.want == never {
			w.notifies(did, certified.Reasons)
		} else {
			w.notifies(did, certified.Reasons, row{certified.Followed, "", 1, d.URI, c.want})
		}
	}
}

func TestTheFirst100ContributorsAreNotified(t *testing.T) {
	x := NewDirect(t)
	author := simnet.DID(1000)
	again := Ref(x.Put(author, Contributor, "1", Object{"identifier": Alder}))
	nobody := []Object{{"contributorIdentity": "alder.test"}, {"contributorIdentity": again}, {"contributorIdentity": Ref(URIOf(author, Contributor, "2"))}}
	x.Put(author, Activity, "1", Object{"contributors": append(nobody, Contributors(150)...)})
	x.Put(author, Activity, "2", Object{"contributors": Contributors(201)})
	for n, want := range map[int]int{0: 1, 99: 1, 100: 0} {
		Same(t, fmt.Sprint("contributor ", n), len(allOf(x.Snapshot(), simnet.DID(n))), want)
	}
}
