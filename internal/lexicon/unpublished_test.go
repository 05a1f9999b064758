package lexicon

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAReplacedLexiconKeepsItsUnpublishedProperties(t *testing.T) {
	const receipt = "org.hypercerts.funding.receipt"
	dir := t.TempDir()
	document := `{"lexicon":1,"id":"` + receipt + `","defs":{"main":{"type":"record","record":{"type":"object","properties":{"amount":{"type":"string"}}}}}}`
	if err := os.WriteFile(filepath.Join(dir, "receipt.json"), []byte(document), 0o600); err != nil {
		t.Fatal(err)
	}
	types, err := loadAll(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	fields := types[slices.IndexFunc(types, func(record *Type) bool { return record.ID == receipt })].Fields
	if len(fields) != 2 || fields[1].Name != "matchingReceipt" || fields[1].Type.Kind != Object {
		t.Fatalf("the fields are %+v", fields)
	}
}
