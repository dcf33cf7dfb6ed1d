package cli

import (
	"context"

	"github.com/tidemark-db/tidemark/internal/vault"
)

// openArchive opens an existing archive and reads its head.
func (c *command) openArchive(ctx context.Context, location string) (*vault.Archive, *vault.Head, error) {
	s, err := c.archiveStore(ctx, location)
	if err != nil {
		return nil, nil, err
	}
	archive, err := vault.Open(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	head, err := archive.Head(ctx)
	return archive, head, err
}
