package lexicon

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

const flawLexicon = `{'lexicon':1, 'id':'a.b.c', 'defs':{
	'main': {'type':'record', 'record':{'type':'object', 'required':['home', 'reply', 'to'], 'properties':{
		'home':  {'type':'string', 'format':'uri', 'maxLength':20, 'maxGraphemes':10},
		'reply': {'type':'object', 'required':['root'], 'properties':{'root':{'type':'ref', 'ref':'com.atproto.repo.strongRef'}}},
		'to':    {'type':'union', 'closed':true, 'refs':['#account', '#agent']}}}},
	'account': {'type':'object', 'required':['did'], 'properties':{'did':{'type':'string', 'format':'did'}}},
	'agent':   {'type':'object', 'required':['onBehalfOf'], 'properties':{'onBehalfOf':{'type':'union', 'refs':['#agent']}}}}}`

// flawOf cleans a sound record in which some properties are replaced.
func flawOf(t *testing.T, properties string) string {
	t.Helper()
	record := load(t, writeFiles(t, map[string]string{"c.json": flawLexicon}), nil)["a.b.c"]
	_, err := record.Clean(expand(`{'home':'a:b','reply':{'root':{'uri':'URI','cid':'CID'}},'to':'DID',` + properties + `}`))
	return fmt.Sprint(err)
}

func TestAFlawNamesThePropertyAndTheRule(t *testing.T) {
	for _, c := range []struct{ properties, want string }{
		{`'home':null`, `property "home" is missing`},
		{`'home':'https://a.example/too-long'`, `property "home" is longer than 20 bytes`},
		{`'home':'https://a.example'`, `property "home" is longer than 10 graphemes`},
		{`'reply':{'root':{'uri':'x','cid':'CID'}}`, `property "reply.root.uri" is not a valid at-uri`},
		{`'to':'alice'`, `property "to" fits no member of its union: a.b.c#account, a.b.c#agent`},
		{`'to':{}`, `property "to" fits no member of its union: a.b.c#account, a.b.c#agent`},
		{`'to':{'$type':'a.b.c#account'}`, `property "to.did" is missing (in union member a.b.c#account)`},
		{`'to':{'did':'alice'}`, `property "to.did" is not a valid did (in union member a.b.c#account)`},
		{`'to':{'onBehalfOf':{}}`, `property "to.onBehalfOf.onBehalfOf" is missing (in union member a.b.c#agent)`},
		{`'to':{'$type':'x.y.z#a\n'}`, `property "to" has the unlisted $type "x.y.z#a\n", and its union takes only a.b.c#account, a.b.c#agent`},
	} {
		if got := flawOf(t, c.properties); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.properties, got, c.want)
		}
	}
	if _, err := loadUnions(t).Clean(`[]`); fmt.Sprint(err) != "the record is not an object" {
		t.Errorf("an array: %v", err)
	}
}

func TestAFlawIsShortWhateverTheRecordHolds(t *testing.T) {
	for _, c := range []struct{ value, says string }{
		{`{'$type':'x.y.z#` + strings.Repeat("é", 9000) + `'}`, `é…", and its union takes only a.b.c#account`},
		{`{'$type':'x.y.z#` + strings.Repeat(`\u0000`, 9000) + `'}`, `has the unlisted $type "x.y.z#\x00`},
		{nest(`{'onBehalfOf':`, "{}", "}", 100), `…" is nested more than 32 levels deep`},
	} {
		got := flawOf(t, `'to':`+c.value)
		if len(got) > maxFlaw || !utf8.ValidString(got) || !strings.Contains(got, c.says) {
			t.Errorf("got %d bytes: %.600s; want %s", len(got), got, c.says)
		}
	}
}

func TestAMissingDefinitionIsBlamedAndNotTheRecord(t *testing.T) {
	const place = `{'lexicon':1, 'id':'a.b.c', 'defs':{'main':{'type':'record', 'record':
		{'type':'object', 'required':['geo'], 'properties':{'geo':{'type':'ref', 'ref':'a.b.geo'}}}}}}`
	_, err := load(t, writeFiles(t, map[string]string{"c.json": place}), nil)["a.b.c"].Clean(`{"geo":{}}`)
	if want := `property "geo" refers to a.b.geo, which is not among the lexicons`; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
