package api_test

import (
	"fmt"
	"testing"

	"endorsed/api"
	"endorsed/internal/testing/simnet"
)

func TestResolveGivesTheDetailOfAnInvalidRecord(t *testing.T) {
	r := newRig(t, api.Config{})
	const body = `{"accessType":"OPEN"}`
	uri := "at://" + didA + "/" + collections + "/k"
	r.Feed(simnet.Create(second(1), didA, collections, "k", body))
	want := fmt.Sprintf(`{"uri":%q,"type":"collection","cid":%q,"deleted":true,"reason":"invalid","detail":%q,"duplicate":false}`,
		uri, simnet.CID([]byte(body)), `property "name" is missing`)
	r.ask("GET /records/resolve?uri="+uri, "").is("%s", want)
	r.ask("POST /records/resolve", fmt.Sprintf(`{"records":[{"uri":%q}]}`, uri)).is(`{"records":[%s]}`, want)
}
