package lexicon

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const unionLexicon = `{'lexicon':1, 'id':'com.example.u', 'defs':{
	'main': {'type':'record', 'record':{'type':'object', 'required':['must'], 'properties':{
		'may':    {'type':'ref', 'ref':'#party'},
		'must':   {'type':'ref', 'ref':'#party'},
		'many':   {'type':'array', 'items':{'type':'ref', 'ref':'#party'}},
		'mixed':  {'type':'union', 'refs':['com.example.absent', '#account']},
		'strict': {'type':'object', 'required':['one'], 'properties':{'one':{'type':'union', 'closed':true, 'refs':['#account']}}}}}},
	'party':   {'type':'union', 'refs':['#account', 'com.atproto.repo.strongRef']},
	'account': {'type':'object', 'required':['did'], 'properties':{'did':{'type':'string', 'format':'did'}}}}}`

func loadUnions(t *testing.T) *Type {
	t.Helper()
	return load(t, writeFiles(t, map[string]string{"u.json": unionLexicon}), nil)["com.example.u"]
}

// everywhere puts one value in each of the lexicon's unions.
func everywhere(value string) string {
	return expand(strings.ReplaceAll(`{'many':[*],'may':*,'mixed':*,'must':*,'strict':{'one':*}}`, "*", value))
}

func TestAForeignValueIsNeitherShownNorLinkedAsAMember(t *testing.T) {
	record := loadUnions(t)
	for _, id := range []string{"com.example.other", "com.example.other#main", "com.example.other#account", "com.example.u#other", "#other"} {
		value := `{'$type':'` + id + `','did':'DID'}`
		want := expand(`{'many':[],'mixed':` + value + `,'must':{'$type':'unlisted.member','unlistedType':'` + id + `'}}`)
		got, err := record.Clean(everywhere(value))
		if err != nil || got != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", id, got, err, want)
		}
		eachLink(record, got, func(path, _ string) { t.Errorf("%s is linked at %s", id, path) })
	}
}

func TestAValueThatNamesNoOtherTypeIsAMember(t *testing.T) {
	record := loadUnions(t)
	for _, tag := range []string{
		``, `'$type':null,`, `'$type':7,`, `'$type':'',`, `'$type':'account',`, `'$type':'#account',`, `'$type':'` + unlistedMember.ID + `',`,
	} {
		got, err := record.Clean(everywhere(`{` + tag + `'did':'DID'}`))
		const account = "com.example.u#account"
		ids := gjson.Get(got, `[many.0.$type,may.$type,must.$type,strict.one.$type]`).Raw
		if err != nil || strings.Count(ids, account) != 4 {
			t.Errorf("%s: got %s, %v", tag, got, err)
		}
	}
}

func TestARecordCannotPassForUnlisted(t *testing.T) {
	record := loadUnions(t)
	for _, value := range []string{`'a.b.c'`, `{'unlistedType':'a.b.c'}`, `{'$type':'` + unlistedMember.ID + `','unlistedType':'a.b.c'}`} {
		if got, err := record.Clean(everywhere(value)); err == nil {
			t.Errorf("%s became %s", value, got)
		}
	}
}

func TestOnlyARequiredOpenUnionHasUnlisted(t *testing.T) {
	fields := map[string]string{}
	outline(loadUnions(t), fields)
	var having []string
	for name, shape := range fields {
		if strings.Contains(shape, unlistedMember.ID) {
			having = append(having, name)
		}
	}
	if !slices.Equal(having, []string{"com.example.u.must"}) {
		t.Errorf("got %q", having)
	}
}

// Semble's development environment once wrote production's IDs within its records.
func TestAMemberAnswersToItsIDBeforeRenaming(t *testing.T) {
	card := load(t, "", strings.NewReplacer("network.cosmik.", "network.cosmik.dev.").Replace)["network.cosmik.dev.card"]
	for written, want := range map[string]string{
		"network.cosmik.dev.card#noteContent":   "network.cosmik.dev.card#noteContent",
		"network.cosmik.card#noteContent":       "network.cosmik.dev.card#noteContent",
		"network.cosmik.local.card#noteContent": unlistedMember.ID,
	} {
		got, err := card.Clean(expand(`{'type':'NOTE','content':{'$type':'` + written + `','url':'https://a.example','text':'t'}}`))
		if err != nil || gjson.Get(got, "content.$type").Str != want {
			t.Errorf("%s: got %s, %v", written, got, err)
		}
	}
}
