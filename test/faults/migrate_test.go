package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// plantFormat1 writes accounts with the rows that each guess of the migration is about, among many plain ones.
func (r *rig) plantFormat1(plain int) (want map[string]string) {
	rows := map[string]any{"endorse:db:format": 1, "endorse:db:head": "1-1", "endorse:complete": 1}
	want = map[string]string{}
	actor := func(members, migrated string) {
		did := simnet.DID(len(want))
		rows["endorse:db:row:a:"+did] = fmt.Sprintf(`{"did":%q,%s,"since":7}`, did, members)
		want[did] = fmt.Sprintf(`{"did":%q,%s,"since":7}`, did, migrated)
	}
	const stamp = `"statusStamp":{"at":1,"seq":1,"arrived":1}`
	claimed := func(at int) string { return fmt.Sprintf(`"identityStamp":{"at":%d,"seq":0,"arrived":0}`, at) }
	actor(`"status":"takendown",`+stamp, `"status":"takendown",`+stamp+`,"hiddenBy":"relay"`)
	actor(`"status":"takendown"`, `"status":"takendown","hiddenBy":"pds"`)
	actor(`"status":"inactive",`+stamp, `"status":"inactive",`+stamp+`,"hiddenBy":"pds"`)
	actor(`"handle":"a.test",`+claimed(1), claimed(1)+`,"task":{"identity":true}`)
	actor(`"handle":"a.test",`+claimed(3), `"handle":"a.test",`+claimed(3))
	actor(`"handle":"a.test",`+claimed(2), claimed(2)+`,"task":{"identity":true}`)
	actor(`"owed":16,"due":9000000000000000`, `"task":{"repo":2,"due":7}`) // passed over for lack of memory
	actor(`"owed":32`, `"task":{"repo":3,"due":7}`)
	actor(`"owed":67`, `"task":{"repo":4,"identity":true,"due":7}`)
	for range plain {
		padding := `"pds":"https://` + strings.Repeat("x", 250) + `"`
		actor(padding+`,"owed":6`, padding+`,"task":{"repo":2,"profile":true,"due":7}`)
	}
	for did := range want { // or a sweep would drop them
		rows["endorse:db:row:r:at://"+did+"/fund.at.endorse/k"] = fmt.Sprintf("%s %s 1 1 s\n%s", simnet.TID(1), simnet.CID(nil), endorsing("fern.example"))
	}
	for name, value := range map[string]int64{"began": 1, "complete": 5, "discovered": 5, "gap-covered": 5, "seen " + simnet.DID(0): 5} {
		rows["endorse:db:row:m:"+name] = fmt.Sprintf(`{"name":%q,"value":%d}`, name, value)
	}
	r.must(r.redis.MSet(r.Context(), rows).Err())
	return want
}

func TestTheMigrationOutlivesKillsWithinUpstashsLimits(t *testing.T) {
	r := newUpstashRig(t)
	want := r.plantFormat1(5000)
	r.redis.Upstash.Limit.Store(1 << 20)
	get := func(key string) string { return r.redis.Get(t.Context(), "endorse:db:"+key).Val() }
	direct := slices.Clone(r.env)
	proxy := r.viaProxy()
	for commits := int64(1); commits <= 3; commits++ {
		lost := proxy.Lost()
		proxy.AllowCommits(commits)
		daemon := testkit.Serve(t, r.env)
		r.until("a commit that is not allowed", func() bool { return proxy.Lost() > lost })
		daemon.Kill()
	}
	testkit.Equal(t, "the format, which an older daemon refuses", get("format"), "1 to 2")
	testkit.Equal(t, "the key", r.hasKey(), false)
	testkit.Equal(t, "a count meanwhile", testkit.Run(t, direct, "status").Code, 0)

	daemon := testkit.Serve(t, direct, "--apps", "atfund")
	r.until("the catalog", func() bool { return get("format") == "2" && get("row:m:choice") != "" })
	daemon.Stop()
	for did, row := range want {
		got := get("row:a:" + did)
		if strings.Contains(row, `"task":{"identity":true}`) { // the daemon has tried to resolve it since
			got, row = fmt.Sprint(gjson.GetMany(got, "handle", "task.identity")), "[ true]"
		} else if strings.Contains(row, `"identity":true`) {
			got, row = gjson.Get(got, "task.repo").Raw, "4"
		}
		testkit.Equal(t, did, got, row)
	}
	testkit.Equal(t, "old metadata", get("row:m:complete")+get("row:m:discovered")+get("row:m:gap-covered"), "")
	testkit.Equal(t, "a seen mark, and what may have been swept", get("row:m:seen "+simnet.DID(0)) != "" && get("row:m:swept") != "", true)
	r.hasItsRows()
}
