package node

import (
	"context"
	"io"

	"endorsed/internal/node/backup"
)

// Export writes the whole store to w, unless it is empty.
func (n *Node) Export(ctx context.Context, w io.Writer) (empty bool, err error) {
	head, empty, err := backup.Head(ctx, n.Store)
	if err == nil && !empty {
		_, err = backup.Export(ctx, n.Store, head, w)
	}
	return empty, err
}
