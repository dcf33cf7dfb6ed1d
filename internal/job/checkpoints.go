package job

import (
	"context"
	"fmt"
	"iter"

	"github.com/tidemark-db/tidemark/internal/base/prefetch"
	"github.com/tidemark-db/tidemark/internal/base/seq"
	"github.com/tidemark-db/tidemark/internal/base/store"
)

// Checkpoints is a unit's progress, kept as numbered records that are never
// overwritten. Only the first write to each number counts, so two runs of one
// unit follow the same history:
//
//  1. Runs A and B both find checkpoint 4 to be the last, and each does more work.
//  2. A stores its progress as checkpoint 5.
//  3. B offers its own, finds the number taken, and goes on from A's.
//
// A Checkpoints is not safe for concurrent use; each run opens its own.
type Checkpoints[T any] struct {
	Last T // the newest checkpoint, or zero before the first

	store  store.Store
	prefix string
	count  int
}

// OpenCheckpoints finds the last checkpoint under prefix.
func OpenCheckpoints[T any](ctx context.Context, s store.Store, prefix string) (c *Checkpoints[T], err error) {
	c = &Checkpoints[T]{store: s, prefix: prefix}
	for _, err := range s.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		c.count++
	}
	if c.count > 0 {
		c.Last, err = store.Load[T](ctx, s, c.key(c.count-1))
	}
	return c, err
}

func (c *Checkpoints[T]) key(n int) string { return fmt.Sprintf("%s%08d.json", c.prefix, n) }

// Append offers the next checkpoint. Last becomes whichever one took that
// number, and the caller carries on from there.
func (c *Checkpoints[T]) Append(ctx context.Context, next T) error {
	stored, err := store.PutOrGet(ctx, c.store, c.key(c.count), next)
	if err == nil {
		c.Last = stored
		c.count++
	}
	return err
}

// All yields the checkpoints from the first to Last.
func (c *Checkpoints[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return prefetch.Map(ctx, seq.Numbers(0, c.count), readers, func(ctx context.Context, n int) (T, error) {
		return store.Load[T](ctx, c.store, c.key(n))
	})
}

// readers is how many small records are fetched at once.
const readers = 32
