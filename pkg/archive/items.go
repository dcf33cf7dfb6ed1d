package archive

import (
	"bytes"
	"context"
	"iter"
	"time"

	"github.com/tidemark-db/tidemark/internal/archive"
	"github.com/tidemark-db/tidemark/internal/archive/replay"
	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// Items yields the table's items as they were at the end of a second, in no
// useful order. For the latest state, pass the [Archive.Tidemark].
//
// A time that the archive cannot vouch for is [ErrIncomplete] or [ErrNotYet],
// and never gives an older state. An error ends the sequence, and means that the
// items before it are not the whole table. Many changes since the last snapshot
// are sorted in the system's temporary folder.
func (a *Archive) Items(ctx context.Context, at time.Time) iter.Seq2[item.Item, error] {
	return a.Select(ctx, at, Selection{})
}

// Item returns what one key held at the end of a second, which is empty if there
// was no such item. It reads a few blocks if the archive has been compacted. Its
// errors are those of [Archive.Items].
func (a *Archive) Item(ctx context.Context, key item.Item, at time.Time) (item.Item, error) {
	if len(key) == 0 {
		return nil, fault.Usagef("the key is empty")
	}
	for it, err := range a.Select(ctx, at, Selection{Key: key}) {
		return it, err
	}
	return nil, nil
}

// Partition is [Archive.Item] for the items of one partition whose sort keys begin
// with a prefix, which may be empty. Both are written as in a [Selection].
func (a *Archive) Partition(ctx context.Context, partition, sortPrefix string, at time.Time) iter.Seq2[item.Item, error] {
	if partition == "" {
		return func(yield func(item.Item, error) bool) { yield(nil, fault.Usagef("the partition is empty")) }
	}
	return a.Select(ctx, at, Selection{Partition: partition, SortPrefix: sortPrefix})
}

// Select is [Archive.Items] for the items that a selection's Key, Partition,
// SortPrefix and Where pick. The paths of Where are the item's.
func (a *Archive) Select(ctx context.Context, at time.Time, s Selection) iter.Seq2[item.Item, error] {
	return func(yield func(item.Item, error) bool) {
		items, err := s.ofItems(a.Key())
		var head *archive.Head
		if err == nil {
			head, err = a.inner.HeadAt(ctx, time.Now())
		}
		if err == nil && at.IsZero() {
			err = fault.Damagef("the zero time is before the first restorable second")
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for it, err := range replay.Items(ctx, a.inner, head, archive.Query{At: at}, items) {
			if !yield(bytes.Clone(it), err) {
				return
			}
		}
	}
}
