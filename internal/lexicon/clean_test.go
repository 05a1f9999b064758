package lexicon

import (
	"encoding/base64"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/ipfs/go-cid"
	"github.com/tidwall/gjson"
)

const (
	someDID = "did:plc:abcdefghijklmnopqrstuvwx"
	someURI = "at://" + someDID + "/org.hypercerts.claim.activity/3kabcdefghij2"
	someCID = "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku"
)

// expand lets the cases use single quotes and short names.
var expand = strings.NewReplacer(
	"'", `"`, "DID", someDID, "URI", someURI, "CID", someCID, "NOW", "2026-03-01T12:00:00.000Z",
	"TAG", base64.StdEncoding.EncodeToString(append([]byte{0}, cid.MustParse(someCID).Bytes()...)),
).Replace

var everything = expand(`{'lexicon':1, 'id':'com.example.all', 'defs':{
	'main': {'type':'record', 'record':{'type':'object', 'properties':{
		'text':    {'type':'string', 'knownValues':['a']},
		'short':   {'type':'string', 'maxLength':8},
		'few':     {'type':'string', 'maxGraphemes':2},
		'url':     {'type':'string', 'format':'uri', 'maxLength':20},
		'time':    {'type':'string', 'format':'datetime'},
		'int':     {'type':'integer'},
		'bool':    {'type':'boolean'},
		'bytes':   {'type':'bytes'},
		'link':    {'type':'cid-link'},
		'blob':    {'type':'blob'},
		'any':     {'type':'unknown'},
		'lost':    {'type':'ref', 'ref':'com.example.absent'},
		'ints':    {'type':'array', 'maxLength':2, 'items':{'type':'integer'}},
		'ref':     {'type':'ref', 'ref':'com.atproto.repo.strongRef'},
		'party':   {'type':'union', 'refs':['#name', 'app.certified.defs#did', 'com.atproto.repo.strongRef']},
		'tree':    {'type':'union', 'refs':['#left', '#right']},
		'self':    {'type':'ref', 'ref':'#main'}}}},
	'name':  {'type':'object', 'required':['name'], 'properties':{'name':{'type':'string'}}},
	'left':  {'type':'object', 'required':['a', 'l'], 'properties':{'a':{'type':'union', 'refs':['#left', '#right', '#name']}, 'l':{'type':'integer'}}},
	'right': {'type':'object', 'required':['a', 'r'], 'properties':{'a':{'type':'union', 'refs':['#left', '#right', '#name']}, 'r':{'type':'integer'}}}}}`)

const cleanBlob = `{'blob':{'ref':'CID','mimeType':'image/png','size':0}}`

var cleanings = []struct{ body, want string }{
	{` { '$type':'x', 'text' : 'b', 'extra':1, 'bool':false, 'int':-0 } `, `{'bool':false,'int':0,'text':'b'}`},
	{`{'text':1,'int':'1','bool':0,'ints':{},'ref':[],'party':1,'any':null,'blob':'CID','bytes':1,'link':{}}`, `{}`},
	{`{'text':'a','te\u0078t':'b','int':1,'int':null}`, `{'text':'b'}`},
	{`{'text':'\u00e9\/\n\u0000\\\''}`, `{'text':'é/\n\u0000\\\''}`},
	{`{'text':'\ud800\u0041\ud83c\udf33'}`, `{'text':'�A🌳'}`},
	{"{'text':'a\xffb'}", `{'text':'a�b'}`},
	{`{'short':'123456789','few':'abc'}`, `{'short':'123456789'}`},
	{`{'few':'🇧🇷🇵🇹'}`, `{'few':'🇧🇷🇵🇹'}`},
	{`{'url':'https://a.example','time':'2026-03-01T12:00:00'}`, `{'time':'2026-03-01T12:00:00','url':'https://a.example'}`},
	{`{'url':'a.example','time':'today'}`, `{}`},
	{`{'url':'https://a.example/too-long'}`, `{'url':'https://a.example/too-long'}`},
	{`{'ints':[1.5,1e3,'2',null,9223372036854775808,3,[4],5,6]}`, `{'ints':[3,5,6]}`},
	{`{'ints':[]}`, `{'ints':[]}`},
	{`{'bytes':{'$bytes':'aGk'},'link':{'$link':'CID'},'lost':'x'}`, `{'bytes':'aGk','link':'CID','lost':'x'}`},
	{`{'bytes':{'$bytes':'!'},'link':{'$link':'!'},'lost':{'a':[1]}}`, `{'lost':{'a':[1]}}`},
	{`{'any':{ 'z':[1e999, null, true, {}], 'a':1, 'a':'\udc00' }}`, `{'any':{'z':[1e999,null,true,{}],'a':'�'}}`},
	{`{'ref':{'$type':'x','uri':'URI','cid':'CID'}}`, `{'ref':{'cid':'CID','uri':'URI'}}`},
	{`{'ref':{'uri':'URI'},'int':1}`, `{'int':1}`},

	{`{'blob':{'$type':'blob','ref':{'$link':'CID'},'mimeType':'image/png','size':7}}`, strings.Replace(cleanBlob, "0", "7", 1)},
	{`{'blob':{'cid':'CID','mimeType':'image/png'}}`, cleanBlob},
	{`{'blob':{'ref':'CID','mimeType':'image/png','size':-1}}`, cleanBlob},
	{`{'blob':{'ref':{'/':'CID'},'mimeType':'image/png'}}`, cleanBlob},
	{`{'blob':{'ref':{'Number':42,'Content':'TAG'},'mimeType':'image/png'}}`, cleanBlob},
	{`{'blob':{'ref':{'$bytes':'TAG'},'mimeType':'image/png'}}`, cleanBlob},
	{`{'blob':{'ref':{'Number':42,'Content':'AAAA'},'mimeType':'image/png'}}`, `{}`},

	{`{'party':{'name':'n','did':'DID','$type':'app.certified.defs#did'}}`, `{'party':{'$type':'app.certified.defs#did','did':'DID'}}`},
	{`{'party':{'$type':'com.atproto.repo.strongRef#main','name':'n','uri':'URI','cid':'CID'}}`, `{'party':{'$type':'com.atproto.repo.strongRef','cid':'CID','uri':'URI'}}`},
	{`{'party':{'$type':'app.certified.defs#did','name':'n'}}`, `{}`},
	{`{'party':{'$type':'com.example.foreign','did':'DID'}}`, `{}`},
	{`{'party':{'$type':'no NSID','did':'DID'}}`, `{'party':{'$type':'app.certified.defs#did','did':'DID'}}`},
	{`{'tree':{'a':{'$type':'x.y.z','name':'n'},'l':1}}`, `{'tree':{'$type':'com.example.all#left','a':{'$type':'unlisted.member','unlistedType':'x.y.z'},'l':1}}`},
	{`{'party':{'did':'DID','name':'n'}}`, `{'party':{'$type':'com.example.all#name','name':'n'}}`},
	{`{'party':{'did':'alice.example'}}`, `{}`},
	{`{'party':'DID'}`, `{'party':{'$type':'app.certified.defs#did','did':'DID'}}`},
	{`{'party':'URI'}`, `{'party':{'$type':'com.atproto.repo.strongRef','cid':'','uri':'URI'}}`},
	{`{'party':'Alice','tree':'oak'}`, `{'party':{'$type':'com.example.all#name','name':'Alice'}}`},
}

func TestClean(t *testing.T) {
	all := loadType(t, "com.example.all")
	for _, c := range cleanings {
		if got, err := all.Clean(expand(c.body)); err != nil || got != expand(c.want) {
			t.Errorf("%s\n got %s, %v\nwant %s", c.body, got, err, expand(c.want))
		}
	}
}

func TestCleanFormsInTheWild(t *testing.T) {
	const (
		activity = "org.hypercerts.claim.activity"
		award    = "app.certified.badge.award"
		base     = `'title':'t','shortDescription':'s','createdAt':'NOW','badge':{'uri':'URI','cid':'CID'}`
	)
	for _, c := range []struct{ nsid, property, path, want string }{
		{activity, `'image':{'uri':'https://a.example'}`, "image.$type", "org.hypercerts.defs#uri"},
		{activity, `'image':{'image':{'ref':{'$link':'CID'}}}`, "image.image.ref", someCID},
		{activity, `'description':'Plain'`, "description.value", "Plain"},
		{activity, `'description':{'blocks':[{'block':{'$type':'new','x':[1]}}]}`, "description.blocks.0.block", `{"$type":"new","x":[1]}`},
		{activity, `'workScope':'Reefs'`, "workScope.scope", "Reefs"},
		{activity, `'contributors':[{},{'contributorIdentity':'DID'}]`, "contributors.0.contributorIdentity.identity", someDID},
		{activity, `'contributors':[{'contributorIdentity':{'identity':'DID'}}]`, "contributors.0.contributorIdentity.identity", someDID},
		{award, `'subject':'DID'`, "subject.did", someDID},
		{award, `'subject':{'did':'DID'}`, "subject.did", someDID},
		{award, `'subject':'URI'`, "subject.uri", someURI},
		{award, `'subject':{'uri':'URI','cid':'CID'}`, "subject.uri", someURI},
	} {
		got, err := loadType(t, c.nsid).Clean(expand("{" + base + "," + c.property + "}"))
		if err != nil || gjson.Get(got, c.path).String() != c.want {
			t.Errorf("%s: got %s, %v; want %s at %s", c.property, got, err, c.want, c.path)
		}
	}
}

func nest(open, core, end string, levels int) string {
	return expand(strings.Repeat(open, levels) + core + strings.Repeat(end, levels))
}

func TestCleanNesting(t *testing.T) {
	all := loadType(t, "com.example.all")
	deepest := `{"any":` + nest("[", "", "]", 31) + `}`
	for _, c := range []struct{ name, body, want string }{
		{"at the limit", deepest, deepest},
		{"past the limit", `{"any":` + nest("[", "", "]", 32) + `}`, `{}`},
		{"recursive type", nest(`{'self':`, "{}", "}", 10_000), nest(`{'self':`, "{}", "}", 31)},
		// Backtracking would try 2^30 combinations on each of these.
		{"last members fit", `{"tree":` + nest(`{'a':`, `'x'`, `,'r':1}`, 30) + `}`,
			`{"tree":` + nest(`{'$type':'com.example.all#right','a':`, `{'$type':'com.example.all#name','name':'x'}`, `,'r':1}`, 30) + `}`},
		{"nothing fits", `{"tree":` + nest(`{'a':`, `{}`, `,'l':1,'r':1}`, 30) + `}`, `{}`},
		{"bare string past the limit", nest(`{'self':`, `{'party':'x'}`, "}", 31), nest(`{'self':`, "{}", "}", 31)},
	} {
		if got, err := all.Clean(c.body); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v", c.name, got, err)
		}
	}
}

func FuzzClean(f *testing.F) {
	all := loadType(f, "com.example.all")
	for _, c := range cleanings {
		f.Add(expand(c.body))
	}
	f.Add(`{"any":{"a":[tru,"\u12`)
	f.Fuzz(func(t *testing.T, body string) {
		got, err := all.Clean(body)
		if err != nil || !gjson.Valid(body) {
			return
		}
		if !jsontext.Value(got).IsValid() {
			t.Fatalf("not strict JSON: %s", got)
		}
		if strings.Contains(got, `"cid":""`) || strings.Contains(got, unlistedMember.ID) { // which only cleaning may write
			return
		}
		if again, err := all.Clean(got); again != got {
			t.Errorf("%s became %s, %v", got, again, err)
		}
	})
}

func BenchmarkClean(b *testing.B) {
	words := func(size int) string { return strings.Repeat("mangrove ", size/9) }
	contributor := `{'contributionWeight':'40','contributorIdentity':{'$type':'org.hypercerts.claim.activity#contributorIdentity','identity':'DID'}}`
	for nsid, body := range map[string]string{
		"org.hypercerts.claim.activity": `{'$type':'org.hypercerts.claim.activity','contributors':[` + contributor + `,` + contributor +
			`],'createdAt':'NOW','description':{'$type':'org.hypercerts.defs#descriptionString','value':'` + words(370) +
			`'},'endDate':'NOW','shortDescription':'` + words(150) + `','startDate':'NOW','title':'` + words(40) +
			`','workScope':{'$type':'org.hypercerts.claim.activity#workScopeString','scope':'` + words(20) + `'}}`,
		"app.certified.badge.award": `{'$type':'app.certified.badge.award','badge':{'cid':'CID','uri':'URI'},'createdAt':'NOW','note':'` +
			words(60) + `','subject':{'$type':'app.certified.defs#did','did':'DID'}}`,
	} {
		b.Run(nsid, func(b *testing.B) {
			record, body := loadType(b, nsid), expand(body)
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if _, err := record.Clean(body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

const violationLexicon = `{'lexicon':1, 'id':'a.b.c', 'defs':{
	'main': {'type':'record', 'record':{'type':'object', 'required':['home', 'reply', 'to'], 'properties':{
		'home':  {'type':'string', 'format':'uri', 'maxLength':20, 'maxGraphemes':10},
		'tags':  {'type':'array', 'items':{'type':'string'}},
		'next':  {'type':'ref', 'ref':'#main'},
		'refs':  {'type':'array', 'items':{'type':'ref', 'ref':'com.atproto.repo.strongRef'}},
		'reply': {'type':'object', 'required':['root'], 'properties':{'root':{'type':'ref', 'ref':'com.atproto.repo.strongRef'}}},
		'to':    {'type':'union', 'closed':true, 'refs':['#account', '#agent']}}}},
	'account': {'type':'object', 'required':['did'], 'properties':{'did':{'type':'string', 'format':'did'}}},
	'agent':   {'type':'object', 'required':['onBehalfOf'], 'properties':{'onBehalfOf':{'type':'union', 'refs':['#agent']}}}}}`

// violationsOf cleans a sound record in which some properties are replaced.
func violationsOf(t *testing.T, properties string) string {
	t.Helper()
	record := load(t, writeFiles(t, map[string]string{"c.json": violationLexicon}), nil)["a.b.c"]
	_, violations, _ := record.Inspect(scan(expand(`{'home':'a:b','reply':{'root':{'uri':'URI','cid':'CID'}},'to':'DID',` + properties + `}`)))
	return violations
}

func TestAViolationNamesThePropertyAndTheRule(t *testing.T) {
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
		if got := violationsOf(t, c.properties); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.properties, got, c.want)
		}
	}
	if clean, violations, _ := loadUnions(t).Inspect(scan(`[]`)); clean != "" || violations != "the record is not an object" {
		t.Errorf("an array: %s, %s", clean, violations)
	}
}

func TestAViolationIsShortWhateverTheRecordHolds(t *testing.T) {
	for _, c := range []struct{ value, says string }{
		{`{'$type':'x.y.z#` + strings.Repeat("é", 9000) + `'}`, `é…", and its union takes only a.b.c#account`},
		{`{'$type':'x.y.z#` + strings.Repeat(`\u0000`, 9000) + `'}`, `has the unlisted $type "x.y.z#\x00`},
		{nest(`{'onBehalfOf':`, "{}", "}", 100), `…" is nested more than 32 levels deep`},
		{`'DID','next':` + nest(`{'tags':1,'next':`, "{}", "}", 30), `; and more`},
	} {
		got := violationsOf(t, `'to':`+c.value)
		if len(got) > maxReport || !utf8.ValidString(got) || !strings.Contains(got, c.says) {
			t.Errorf("got %d bytes: %.600s; want %s", len(got), got, c.says)
		}
	}
}
