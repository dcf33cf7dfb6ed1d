package store

import (
	"context"
	"errors"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-db/tidemark/internal/base/fault"
)

// ReadText is ReadFile for a text file that a user has named. It returns UTF-8 with no byte order mark.
func ReadText(ctx context.Context, open Opener, location string) ([]byte, error) {
	data, err := ReadFile(ctx, open, location)
	if errors.Is(err, ErrNotFound) {
		return nil, fault.Usagef("%s: %w", location, ErrNotFound)
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}
