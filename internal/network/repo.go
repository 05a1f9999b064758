package network

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A Repo is one account's repository on one PDS.
type Repo struct {
	client *Client
	did    syntax.DID
	pds    string
}

// Repo returns the repository of a resolved account.
func (c *Client) Repo(account Account) Repo { return Repo{c, account.DID, account.PDS} }

// A Head is what a PDS says of a repo as a whole.
type Head struct {
	Status record.Status
	Rev    syntax.TID // of an active repo
	// Absent means that the PDS does not host the repo, which may have been
	// deleted, moved or mislaid. Status is then Inactive.
	Absent bool
}

var headOfRefusal = map[string]Head{
	"RepoNotFound":    {Status: record.Inactive, Absent: true},
	"RepoDeactivated": {Status: record.Deactivated},
	"RepoTakendown":   {Status: record.Takendown},
	"RepoSuspended":   {Status: record.Suspended},
}

// A repoStatus is what both a PDS and a relay say in getRepoStatus.
type repoStatus struct {
	Active *bool  `json:"active"`
	Status string `json:"status"`
}

// Head asks for the repo's status and revision.
func (r Repo) Head(ctx context.Context) (Head, error) {
	var reply struct {
		repoStatus
		Rev string `json:"rev"`
	}
	// Not every PDS has the first method, or gives a revision in it.
	var err error
	for _, method := range []string{"com.atproto.sync.getRepoStatus", "com.atproto.sync.getLatestCommit"} {
		err = r.query(ctx, method, url.Values{"did": {string(r.did)}}, smallBody, &reply)
		if refusal, ok := errors.AsType[*Refusal](err); ok && Lasting(err) {
			if head, ok := headOfRefusal[refusal.Name]; ok {
				return head, nil
			}
			continue
		}
		if err != nil {
			break
		}
		if reply.Active != nil && !*reply.Active {
			return Head{Status: record.StatusOf(false, reply.Status)}, nil
		}
		if rev, err := syntax.ParseTID(reply.Rev); err == nil {
			return Head{Rev: rev}, nil
		}
		err = fmt.Errorf("%s gives no valid revision, but %.40q", r.pds, reply.Rev)
	}
	return Head{}, err
}

// Collections returns the collections that the PDS says have records.
func (r Repo) Collections(ctx context.Context) ([]string, error) {
	var reply struct {
		Collections []string `json:"collections"`
	}
	err := r.query(ctx, "com.atproto.repo.describeRepo", url.Values{"repo": {string(r.did)}}, pageBody, &reply)
	if err == nil && reply.Collections == nil {
		err = fmt.Errorf("%s describes a repo without its collections", r.pds)
	}
	return reply.Collections, err
}

func (r Repo) query(ctx context.Context, method string, params url.Values, maxBody int64, into any) error {
	if r.pds == "" {
		return errors.New("the DID document names no PDS")
	}
	if err := r.client.getJSON(ctx, request{url: xrpc(r.pds, method, params), maxBody: maxBody}, into); err != nil {
		return fmt.Errorf("%s on %s: %w", syntax.NSID(method).Name(), r.pds, err)
	}
	return nil
}
