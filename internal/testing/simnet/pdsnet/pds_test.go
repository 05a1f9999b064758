package pdsnet_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

func TestPDSRepliesAsTheReferenceDid(t *testing.T) {
	recorded, err := os.ReadFile(testkit.Shared(t, "vectors/reference-pds-replies.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	network := pdsnet.New(t)
	pds := network.NewPDS()
	var account *pdsnet.Account
	statusAfter := map[string]string{"deactivateAccount": "deactivated", "activateAccount": "", "updateSubjectStatus": "takendown", "deleteAccount": "deleted"}
	// Hashes, clocks and wording are each server's own.
	ownValues := cmpopts.IgnoreMapEntries(func(key string, _ any) bool { return key == "cid" || key == "rev" || key == "message" })

	compared := 0
	for line := range bytes.Lines(recorded) {
		var call struct {
			Note, Method string
			Params       map[string]any
			Input        struct {
				Repo, Collection, RKey string
				Record                 json.RawMessage
			}
			Status int
			Body   any
		}
		if err := json.Unmarshal(line, &call); err != nil {
			t.Fatal(err)
		}
		if account == nil {
			account = network.NewAccountWithDID(pds, "alice.test", syntax.DID(call.Input.Repo))
		}
		method := syntax.NSID(call.Method).Name()
		if status, ok := statusAfter[method]; ok {
			account.SetStatus(status)
		} else if method == "putRecord" && call.Status == http.StatusOK {
			account.Put(syntax.NSID(call.Input.Collection), syntax.RecordKey(call.Input.RKey), string(call.Input.Record))
		}
		if !slices.Contains([]string{"listRecords", "getRecord", "getRepoStatus", "getLatestCommit"}, method) {
			continue
		}
		query := url.Values{}
		for name, value := range call.Params {
			query.Set(name, fmt.Sprint(value))
		}
		reply, err := http.Get(pds.URL + "/xrpc/" + call.Method + "?" + query.Encode())
		if err != nil {
			t.Fatal(err)
		}
		var body any
		err = json.NewDecoder(reply.Body).Decode(&body)
		reply.Body.Close()
		if diff := cmp.Diff(call.Body, body, ownValues); err != nil || reply.StatusCode != call.Status || diff != "" {
			t.Errorf("%s %s: status %d, want %d; error %v\n%s", call.Note, method, reply.StatusCode, call.Status, err, diff)
		}
		compared++
	}
	if compared == 0 {
		t.Error("no reply was compared")
	}
}
