package pdsnet

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

// NewPDS starts a PDS.
func (n *Net) NewPDS() *Server {
	n.mu.Lock()
	defer n.mu.Unlock()
	var pds *Server
	pds = n.serve(func(r *http.Request) (int, any) { return n.pds(pds, r) })
	return pds
}

func (n *Net) pds(pds *Server, r *http.Request) (int, any) {
	query := r.URL.Query()
	did := cmp.Or(query.Get("did"), query.Get("repo"))
	a, status := n.accounts[did], "deleted"
	if a != nil && a.pds == pds {
		status = a.status
	} else if a != nil && a.formerPDS[pds] {
		status = "deactivated"
	}

	switch method := Method(r); {
	case !slices.Contains([]string{"getRepoStatus", "getLatestCommit", "describeRepo", "listRecords", "getRecord"}, method):
		return notImplemented()
	case status != "" && (method == "listRecords" || method == "getRecord"):
		return refuse("InvalidRequest", "Could not find repo: "+did)
	case status == "deleted":
		return refuse("RepoNotFound", "Could not find repo for DID: "+did)
	case status != "" && method == "getRepoStatus":
		return http.StatusOK, object{"did": did, "active": false, "status": status}
	case status == "takendown":
		return refuse("RepoTakendown", "Repo has been takendown: "+did)
	case status != "":
		return refuse("RepoDeactivated", "Repo has been deactivated: "+did)
	case method == "getRepoStatus":
		return http.StatusOK, object{"did": did, "active": true, "rev": a.rev}
	case method == "getLatestCommit":
		return http.StatusOK, object{"cid": cidOf(string(a.rev)), "rev": a.rev}
	case method == "describeRepo":
		collections := []string{}
		for name, records := range a.collection {
			if len(records) > 0 {
				collections = append(collections, name)
			}
		}
		if a.described != nil {
			collections = a.described
		}
		return http.StatusOK, object{"did": did, "handle": a.handle, "handleIsCorrect": true, "didDoc": a.document(), "collections": collections}
	case method == "listRecords":
		return a.listRecords(r)
	}
	collection, rkey := query.Get("collection"), query.Get("rkey")
	if _, ok := a.collection[collection][rkey]; !ok {
		return refuse("RecordNotFound", "Could not locate record: at://"+did+"/"+collection+"/"+rkey)
	}
	return http.StatusOK, a.entry(collection, rkey)
}

// listRecords pages by descending key. The last page with records still has a
// cursor; only the empty one after it has none.
func (a *Account) listRecords(r *http.Request) (int, any) {
	query := r.URL.Query()
	limit, ok := limitOf(r, 50, 100)
	if !ok {
		return refuse("InvalidRequest", "Invalid com.atproto.repo.listRecords params: limit")
	}
	collection, cursor := query.Get("collection"), query.Get("cursor")
	entries, reply := []object{}, object{}
	for _, rkey := range slices.Backward(slices.Sorted(maps.Keys(a.collection[collection]))) {
		if len(entries) < limit && (cursor == "" || rkey < cursor) {
			entries, reply["cursor"] = append(entries, a.entry(collection, rkey)), rkey
		}
	}
	reply["records"] = entries
	return http.StatusOK, reply
}

func (a *Account) entry(collection, rkey string) object {
	record := a.collection[collection][rkey]
	return object{"uri": "at://" + string(a.DID) + "/" + collection + "/" + rkey, "cid": record.cid, "value": json.RawMessage(record.body)}
}

// relay lists a collection's authors, the former and the inactive too.
func (n *Net) relay(r *http.Request) (int, any) {
	if Method(r) == "getRepoStatus" {
		return n.statusOnRelay(r.URL.Query().Get("did"))
	}
	if Method(r) != "listReposByCollection" {
		return notImplemented()
	}
	limit, ok := limitOf(r, 500, 2000)
	if !ok {
		return refuse("InvalidRequest", "limit is out of range")
	}
	collection, cursor := r.URL.Query().Get("collection"), r.URL.Query().Get("cursor")
	repos, reply := []object{}, object{}
	for _, did := range slices.Sorted(maps.Keys(n.accounts)) {
		if did > cursor && n.accounts[did].collection[collection] != nil {
			repos = append(repos, object{"did": did})
			if len(repos) == limit {
				reply["cursor"] = did
				break
			}
		}
	}
	reply["repos"] = repos
	return http.StatusOK, reply
}

// statusOnRelay is the relay's own word, or else the PDS's.
func (n *Net) statusOnRelay(did string) (int, any) {
	a := n.accounts[did]
	if a == nil {
		return http.StatusNotFound, object{"error": "RepoNotFound", "message": "account not found"}
	}
	if status := cmp.Or(a.relayStatus, a.status); status != "" {
		return http.StatusOK, object{"did": did, "active": false, "status": status}
	}
	return http.StatusOK, object{"did": did, "active": true, "rev": a.rev}
}

func limitOf(r *http.Request, usual, most int) (limit int, ok bool) {
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(usual)))
	return limit, err == nil && limit >= 1 && limit <= most
}
