package lexicon

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"endorsed/internal/testing/testkit"
)

func open(t *testing.T, path string) Folder {
	t.Helper()
	folder, err := Open(path, nil)
	testkit.Must(t, err)
	return folder
}

func TestFilesLoadAsPeopleSaveThem(t *testing.T) {
	wide := func(order unicode.Endianness, nsid string) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(expand(recordWith(nsid, "")))
		return text
	}
	dir := writeFiles(t, map[string]string{
		"a/b/NOTE.JSON": "\ufeff" + recordWith("com.example.note", "\r\n") + "\r\n",
		"big.json":      wide(unicode.BigEndian, "com.example.big"),
		"copy.json":     recordWith("com.example.note", ""),
		"fetched.json":  `{'uri':'URI','cid':'CID','value':` + recordWith("com.example.fetched", "") + `}`,
		"little.json":   wide(unicode.LittleEndian, "com.example.little"),
		"query.json":    `{'lexicon':1,'id':'com.example.get','defs':{'main':{'type':'query','parameters':{'type':'params'}}}}`,
		"auth.json":     `{'lexicon':1,'id':'com.example.auth','defs':{'main':{'type':'permission-set'},'t':{'type':'token'}}}`,

		"package.json":  `{'name':'lexicons','id':7,'version':'1.0.0'}`,
		"config.json":   `{'lexicon':{'out':'src'}}`,
		"lexicons.json": `{'version':1,'lexicons':['com.example.note'],'resolutions':{}}`,
		"tsconfig.json": "{ // a comment\n 'include': ['src/**/*',], /* another */ }",
		"list.json":     `['com.example.note']`,
		"number.json":   `7`,
		"README.md":     "{",
		"._note.json":   "\x00",
		".git/x.json":   "{",

		"node_modules/theirs/x.json": recordWith("org.example.theirs", ""),
	})
	folder := open(t, dir)
	testkit.Equal(t, "records", fmt.Sprint(folder.Records()), "[com.example.note com.example.big com.example.fetched com.example.little]")
	testkit.Equal(t, "warnings", folder.Warnings, nil)
	testkit.Equal(t, "a single file", fmt.Sprint(open(t, filepath.Join(dir, "little.json")).Records()), "[com.example.little]")
}

func TestSymbolicLinksAreFollowed(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"own/a.json": recordWith("com.example.a", ""), "vendor/b.json": recordWith("com.example.b", ""), "c.txt": recordWith("com.example.c", ""),
	})
	for link, target := range map[string]string{
		"own/again": "../vendor", "own/vendor": "../vendor", "vendor/back": "../own", "own/here": ".",
		"own/c.json": "../c.txt", "own/same.json": "a.json", "own/absent": "../submodule",
	} {
		testkit.Must(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	folder := open(t, filepath.Join(dir, "own"))
	testkit.Equal(t, "records", fmt.Sprint(folder.Records()), "[com.example.a com.example.b com.example.c]")
	testkit.Equal(t, "warnings", folder.Warnings, []string{"absent leads nowhere: no such file or directory"})
}

func TestAMemberThatATypeDoesNotHaveMayHoldAnything(t *testing.T) {
	record := load(t, writeFiles(t, map[string]string{"c.json": recordWith("a.b.c", `
		'text':{'type':'string', 'nullable':true, 'required':true, 'items':1, 'minimum':'x', 'description':null},
		'list':{'type':'array', 'items':{'type':'integer', 'format':{}, 'maximum':1e1}, 'default':[], 'enum':[[]]},
		'twice':{'type':'string'}, 'twice':{'type':'boolean'}`)}), nil)["a.b.c"]
	got, err := record.Clean(`{"text":"t","list":[10,11],"twice":true}`)
	testkit.Must(t, err)
	testkit.Equal(t, "the record", got, `{"list":[10],"text":"t","twice":true}`)
}

func TestAnErrorNamesTheFileTheLineAndTheCause(t *testing.T) {
	property := func(schema string) string { return recordWith("a.b.c", "\n\n'p':"+schema+"\n") }
	for text, cause := range map[string]string{
		``:                            "line 1: invalid JSON: unexpected EOF",
		"{\n":                         "invalid JSON: unexpected EOF",
		"\n{'lexicon':2}":             `line 2: "id" is missing`,
		"{'id':'a.b.c',\n'defs':{}}":  `line 1: "lexicon" is missing`,
		`{'lexicon':1,'id':'a.b.c'}`:  `line 1: "defs" is missing`,
		"\n" + recordWith("note", ""): `line 2: id "note"`,

		recordWith("com.example.ok", `'p':{'type':'string'}`): "both define com.example.ok, and differ",

		"{'id':'a.b.c','defs':{},\n'lexicon':'1'}":                     `line 2: "lexicon" must be 1`,
		`{'lexicon':1,'id':'a.b.c','defs':{'main':{'type':'record'}}}`: `line 1: "record" is missing`,

		`{'lexicon':1,'id':'a.b.c','defs':{'x':{'type':'record','record':{'type':'object'}}}}`: `must be named "main"`,

		property(`{'type':'string',}`):                           "line 3: invalid JSON",
		property(`{'type':'string'} // a comment`):               "line 3: invalid JSON",
		property("{'type':'string','const':'caf\xe9'}"):          "line 3: invalid JSON: invalid UTF-8",
		property(`{'type':'float'}`):                             `line 3: "p": unknown type "float"`,
		"{'value':\n" + property(`{'type':'float'}`) + "}":       `line 4: "p": unknown type "float"`,
		property(`'string'`):                                     `line 3: "p" needs a "type"`,
		property(`{'type':'array'}`):                             `line 3: "items" is missing`,
		property(`{'type':'ref'}`):                               `line 3: "ref" is missing`,
		property("{'type':'integer',\n'maximum':'9'}"):           `line 4: "maximum" must be a number`,
		property("{'type':'integer','enum':[1,\n1.5]}"):          `line 4: each item of "enum" must be an integer`,
		property(`{'type':'boolean','default':'no'}`):            `line 3: "default" must be true or false`,
		property(nest(`{'type':'array','items':`, "1", "}", 40)): `line 3: "p" is nested more than 32 levels`,
		recordWith("a.b.c", `'p\n':{'type':'string'}`):           "cannot be a name",
	} {
		_, err := Open(writeFiles(t, map[string]string{"ok.json": recordWith("com.example.ok", ""), "sub/bad.json": text}), nil)
		if message := fmt.Sprint(err); !strings.Contains(message, "sub/bad.json") || !strings.Contains(message, cause) {
			t.Errorf("%s: got %v; want %s", text, err, cause)
		}
	}
}

// locked is a folder in which one file or directory cannot be opened, whoever runs the test.
type locked struct {
	files fs.FS
	name  string
}

func (l locked) Stat(name string) (fs.FileInfo, error) { return fs.Stat(l.files, name) }

func (l locked) Open(name string) (fs.File, error) {
	if name == l.name {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	}
	return l.files.Open(name)
}

// The caller puts the folder's path before each of these.
func TestAFolderThatCannotBeReadSaysWhereAndWhy(t *testing.T) {
	dir := writeFiles(t, map[string]string{"good/sub/a.json": recordWith("a.b.c", ""), "none/notes.txt": "words", "none/package.json": "{}"})
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "empty"), 0o700))
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "linked"), 0o700))
	testkit.Must(t, os.Symlink("gone", filepath.Join(dir, "linked/a.json")))
	for path, want := range map[string]string{
		"absent":            "no such file or directory",
		"none/notes.txt/a":  "not a directory",
		"empty":             "no .json file is a lexicon document",
		"none":              "no .json file is a lexicon document",
		"none/package.json": "it is neither a folder nor a lexicon document",
		"none/notes.txt":    "notes.txt: line 1: invalid JSON",
		"linked":            "a.json: no such file or directory",
	} {
		if _, err := Open(filepath.Join(dir, path), nil); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v; want %s", path, err, want)
		}
	}
	for name, want := range map[string]string{".": "", "sub": "sub: ", "sub/a.json": "sub/a.json: "} {
		_, err := Read(locked{os.DirFS(filepath.Join(dir, "good")), name}, nil)
		testkit.Equal(t, "with "+name+" locked", fmt.Sprint(err), want+"permission denied")
	}
}
