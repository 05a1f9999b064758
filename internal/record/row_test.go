package record_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
)

const (
	someDID = "did:plc:abcdefghijklmnopqrstuvwx"
	someCID = "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku"
)

var someRef = record.NewRef(someDID, "com.example.note", "one")

// Stores in service hold these values. Another choice would be a gap, and another fingerprint would have every repo listed again.
func TestStoredValuesAreThoseOfTheRelease(t *testing.T) {
	testkit.Equal(t, "fingerprint", record.Fingerprint(someRef, someCID), 0xbfdb37942ed5551f)
	testkit.Equal(t, "cascade hash", someRef.CascadeHash(), 0xe848a549f0e8df27)
	testkit.Equal(t, "choice", record.Choice{Apps: []string{"b", "a"}, Collections: []syntax.NSID{"com.example.post"}}.ID(), 3088065894413756065)
	testkit.Equal(t, "states", []record.RepoState{record.Unchecked, record.Unread, record.UnreadSingles, record.Desynced}, []record.RepoState{1, 2, 3, 4})
}

func TestARefNamesOneRecordOfADID(t *testing.T) {
	ref, err := record.ParseRef(someRef.URI)
	testkit.Equal(t, "error", err, nil)
	testkit.Equal(t, "DID", ref.DID(), someDID)
	testkit.Equal(t, "collection", ref.Collection(), "com.example.note")
	testkit.Equal(t, "key", ref.RKey(), "one")
	for uri, want := range map[string]string{
		"https://a.example/a.b.c/one":  "not an AT-URI",
		someRef.URI + "/more":          "not an AT-URI",
		"at://a.example/a.b.c/one":     "must be a DID",
		"at://" + someDID:              "needs a collection and a record key",
		"at://" + someDID + "/a.b.cde": "needs a collection and a record key",
	} {
		if _, err := record.ParseRef(uri); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", uri, err, want)
		}
	}
}

// expectOrder checks every pair both ways, which is what makes every order of arrival end alike.
func expectOrder[T any](t *testing.T, beats func(T, T) bool, rising ...T) {
	t.Helper()
	for i, x := range rising {
		for j, y := range rising {
			testkit.Equal(t, fmt.Sprintf("whether %+v beats %+v", x, y), beats(x, y), i > j)
		}
	}
}

func TestALabelWinsByTimeThenByNegationThenByLasting(t *testing.T) {
	expectOrder(t, record.Label.Supersedes,
		record.Label{At: 1, Neg: true},
		record.Label{At: 2, Exp: 10},
		record.Label{At: 2, Exp: 20},
		record.Label{At: 2},
		record.Label{At: 2, Neg: true, Exp: 10},
		record.Label{At: 2, Neg: true},
		record.Label{At: 3, Exp: 5})
}

func TestStampsGoByTimeThenBySequenceThenByArrival(t *testing.T) {
	expectOrder(t, record.Stamp.After,
		record.Stamp{},
		record.Stamp{At: 1, Seq: 9, Arrived: 9},
		record.Stamp{At: 2, Seq: 1, Arrived: 9},
		record.Stamp{At: 2, Seq: 2, Arrived: 2},
		record.Stamp{At: 2, Seq: 2, Arrived: 3})
}

func TestAPatternIsAnNSIDOrAPrefixAndAStar(t *testing.T) {
	all := []syntax.NSID{"com.example.note", "com.example.notebook", "com.examples.note"}
	for pattern, want := range map[string][]syntax.NSID{
		"com.example.note": all[:1],
		"com.example.*":    all[:2],
		"*":                all,
		"com.example":      nil,
		"com.*.note":       nil,
		"":                 nil,
	} {
		testkit.Equal(t, "matches of "+pattern, record.Matching(pattern, all), want)
		testkit.Equal(t, "matches of padded "+pattern, record.Matching(" "+pattern+" ", all), want)
	}
}
