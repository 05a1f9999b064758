package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"endorsed/api"
	"endorsed/internal/node"
	"endorsed/internal/record"
)

func blockVerb(blocked bool) *cobra.Command {
	var s nodeSettings
	var daemon remote
	verb := &cobra.Command{
		Use:     "block [DID...]",
		Short:   "Erase an account's records and refuse new ones",
		Long:    "Erase an account's records and refuse new ones. With no DID, list the blocked accounts.",
		Example: "  endorsed block did:web:spam.example\n  ENDORSED_ADMIN_TOKEN=secret endorsed block --url http://127.0.0.1:8080",
		Args:    cobra.ArbitraryArgs,
	}
	if !blocked {
		verb = &cobra.Command{
			Use:     "unblock DID...",
			Short:   "Lift a block; the next backfill restores the account's records",
			Example: "  endorsed unblock did:web:spam.example",
			Args:    cobra.MinimumNArgs(1),
		}
	}
	s.flags(verb.Flags())
	daemon.flags(verb)
	verb.RunE = func(verb *cobra.Command, args []string) error {
		var blocks []record.Block
		for _, arg := range args {
			did, err := parseDID(arg)
			if err != nil {
				return err
			}
			blocks = append(blocks, record.Block{DID: did, Blocked: blocked})
		}
		inDaemon, err := daemon.chosenOver(&s.storeSettings)
		if err != nil {
			return err
		}
		apply := s.block
		if inDaemon {
			apply = daemon.block
		}
		listed, err := apply(verb.Context(), blocks)
		if err != nil {
			return err
		}
		for _, did := range listed {
			fmt.Fprintln(verb.OutOrStdout(), did)
		}
		return nil
	}
	return verb
}

// block stores the blocks, or lists the blocked accounts if it is given none.
func (n *nodeSettings) block(ctx context.Context, blocks []record.Block) (listed []syntax.DID, err error) {
	if err := n.mustExist(); err != nil {
		return nil, err
	}
	var changes []record.Change
	for _, block := range blocks {
		changes, n.role = append(changes, block), node.Writer
	}
	err = n.run(ctx, func(ctx context.Context, loaded *node.Node) error {
		if len(changes) > 0 {
			return loaded.Commit(ctx, changes...)
		}
		listed = api.ListBlocks(loaded.Indexed()).DIDs
		return nil
	})
	return listed, err
}

func (d *remote) block(ctx context.Context, blocks []record.Block) ([]syntax.DID, error) {
	if len(blocks) == 0 {
		var list api.Blocks
		err := d.do(ctx, adminCall{http.MethodGet, "/admin/blocks", nil, "application/json", func(body io.Reader) error {
			if json.UnmarshalRead(body, &list) != nil || list.DIDs == nil {
				return errors.New("the answer from --url is not a whole list of blocks")
			}
			return nil
		}})
		return list.DIDs, err
	}
	for _, block := range blocks {
		call := adminCall{method: http.MethodDelete, path: "/admin/blocks/" + url.PathEscape(string(block.DID))}
		if block.Blocked {
			call.method = http.MethodPut
		}
		if err := d.do(ctx, call); err != nil {
			return nil, fmt.Errorf("%s: %w", block.DID, err)
		}
	}
	return nil, nil
}
