package node

import (
	"context"

	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/record"
)

// These let a test take the steps of Run one by one.

var ErrLoss, ErrDamaged = errLoss, errDamaged

func (n *Node) Advance(ctx context.Context, planner ingest.Planner) error {
	return n.advance(ctx, planner)
}

func (n *Node) Follow(ctx context.Context) error { return n.follow(ctx) }

func (n *Node) Compact(ctx context.Context) { n.compact(ctx) }

// Audit tells found of each part of each drift.
func (n *Node) Audit(ctx context.Context, found func(*index.KeyKind, record.Drift) error) error {
	_, err := audit{node: n, found: found}.run(ctx)
	return err
}

// WrapDirectory gives a node that is yet to load a new index, which makes its files through wrap.
func (n *Node) WrapDirectory(wrap func(index.Directory) index.Directory) {
	n.Index = index.New(n.Index.Catalog, wrap(n.folder), nil, n.Now)
}

// CloseFolder gives the cache up, as the end of Run does.
func (n *Node) CloseFolder() { n.folder.Close() }
