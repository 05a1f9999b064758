package semble_test

import (
	"fmt"
	"testing"

	"endorsed/internal/apps/semble"
	"endorsed/internal/index"
	. "endorsed/internal/testing/world"
)

func TestAnUnreadableRestrictionLetsNoStrangerLink(t *testing.T) {
	t.Parallel()
	l := NewLibrary(t, 0, semble.Prefix)
	card := l.Put(Birch, l.Card, "1", URLCard("https://fern.example"))
	link := l.Put(Birch, l.Link, "1", Link(card.URI, URIOf(Alder, l.Shelf, "1")))
	for _, test := range []struct {
		access, collaborators any
		want                  index.Absence
	}{
		{"OPEN", 7, ""},
		{"open", nil, semble.NotPermitted},
		{"", nil, semble.NotPermitted},
		{nil, nil, semble.NotPermitted},
		{[]string{"OPEN"}, nil, semble.NotPermitted},
		{"CLOSED", []any{nil, 7, Birch}, ""},
		{"CLOSED", []any{}, semble.NotPermitted},
		{"CLOSED", Null, semble.NotPermitted},
		{"CLOSED", Birch, semble.NotPermitted},
		{"CLOSED", []Object{{"did": Birch}}, semble.NotPermitted},
	} {
		l.Put(Alder, l.Shelf, "1", Object{"name": "Reading", "accessType": test.access, "collaborators": test.collaborators})
		l.Flush()
		got, err := l.Snapshot().Resolve(link.URI, "")
		Same(t, "the error", err, nil)
		Same(t, fmt.Sprint(test), got.Reason, test.want)
	}
}
