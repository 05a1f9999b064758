package lexicon

import (
	"strings"
	"testing"
	"unicode/utf8"
)

const flawLexicon = `{'lexicon':1, 'id':'a.b.c', 'defs':{
	'main': {'type':'record', 'record':{'type':'object', 'required':['home', 'reply', 'to'], 'properties':{
		'home':  {'type':'string', 'format':'uri', 'maxLength':20, 'maxGraphemes':10},
		'tags':  {'type':'array', 'items':{'type':'string'}},
		'next':  {'type':'ref', 'ref':'#main'},
		'refs':  {'type':'array', 'items':{'type':'ref', 'ref':'com.atproto.repo.strongRef'}},
		'reply': {'type':'object', 'required':['root'], 'properties':{'root':{'type':'ref', 'ref':'com.atproto.repo.strongRef'}}},
		'to':    {'type':'union', 'closed':true, 'refs':['#account', '#agent']}}}},
	'account': {'type':'object', 'required':['did'], 'properties':{'did':{'type':'string', 'format':'did'}}},
	'agent':   {'type':'object', 'required':['onBehalfOf'], 'properties':{'onBehalfOf':{'type':'union', 'refs':['#agent']}}}}}`

// flawOf cleans a sound record in which some properties are replaced.
func flawOf(t *testing.T, properties string) string {
	t.Helper()
	record := load(t, writeFiles(t, map[string]string{"c.json": flawLexicon}), nil)["a.b.c"]
	_, flaws, _ := record.Inspect(scan(expand(`{'home':'a:b','reply':{'root':{'uri':'URI','cid':'CID'}},'to':'DID',` + properties + `}`)))
	return flaws
}

func TestAFlawNamesThePropertyAndTheRule(t *testing.T) {
	for _, c := range []struct{ properties, want string }{
		{`'home':null`, `property "home" is missing`},
		{`'tags':null`, ``},
		{`'home':'https://a.example'`, `property "home" breaks the maxGraphemes of 10`},
		{`'tags':'a'`, `property "tags" is not an array`},
		{`'tags':['a',1,2,null],'home':7,'to':7`,
			`property "home" is not a string; an item of property "tags" is not a string; property "to" is not an object`},
		{`'refs':[{'uri':'URI'},{'uri':'x','cid':'CID'},{}]`, `property "refs.cid" is missing; property "refs.uri" is not a valid at-uri`},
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
	if clean, flaws, _ := loadUnions(t).Inspect(scan(`[]`)); clean != "" || flaws != "the record is not an object" {
		t.Errorf("an array: %s, %s", clean, flaws)
	}
}

func TestAFlawIsShortWhateverTheRecordHolds(t *testing.T) {
	for _, c := range []struct{ value, says string }{
		{`{'$type':'x.y.z#` + strings.Repeat("é", 9000) + `'}`, `é…", and its union takes only a.b.c#account`},
		{`{'$type':'x.y.z#` + strings.Repeat(`\u0000`, 9000) + `'}`, `has the unlisted $type "x.y.z#\x00`},
		{nest(`{'onBehalfOf':`, "{}", "}", 100), `…" is nested more than 32 levels deep`},
		{`'DID','next':` + nest(`{'tags':1,'next':`, "{}", "}", 30), `; and more`},
	} {
		got := flawOf(t, `'to':`+c.value)
		if len(got) > maxFlaws || !utf8.ValidString(got) || !strings.Contains(got, c.says) {
			t.Errorf("got %d bytes: %.600s; want %s", len(got), got, c.says)
		}
	}
}
