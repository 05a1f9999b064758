package lexicon

import (
	"slices"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestAReplacedLexiconKeepsItsUnpublishedProperties(t *testing.T) {
	const receipt = "org.hypercerts.funding.receipt"
	document := `{"lexicon":1,"id":"` + receipt + `","defs":{"main":{"type":"record","record":{"type":"object","properties":{"amount":{"type":"string"}}}}}}`
	types, err := loadAll(testkit.Lexicons(t, document), nil)
	if err != nil {
		t.Fatal(err)
	}
	fields := types[slices.IndexFunc(types, func(record *Type) bool { return record.ID == receipt })].Fields
	if len(fields) != 2 || fields[1].Name != "matchingReceipt" || fields[1].Type.Kind != Object {
		t.Fatalf("the fields are %+v", fields)
	}
}
