package client

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/stack/states"
)

// listed counts the objects that listings have returned.
type listed struct {
	store.Store
	objects int
}

func (l *listed) ListAfter(ctx context.Context, prefix, after string) iter.Seq2[store.Object, error] {
	for range l.Store.ListAfter(ctx, prefix, after) {
		l.objects++
	}
	return l.Store.ListAfter(ctx, prefix, after)
}

func TestCountsAddUpAndAPollReadsOnlyWhatIsNew(t *testing.T) {
	work, start := &listed{Store: store.NewMemory(time.Now)}, time.Unix(1_800_000_000, 0)
	put := func(round string, second, unit int, items int64) {
		count := states.Count{At: start.Add(time.Duration(second) * time.Second), Unit: unit, Items: items}
		if err := work.Put(t.Context(), count.Key(round), nil, store.Always); err != nil {
			t.Fatal(err)
		}
	}
	var c counts
	poll := func(round string, want int64) {
		t.Helper()
		work.objects = 0
		if c.read(t.Context(), work, round); c.items != want {
			t.Errorf("the counts add up to %d, want %d", c.items, want)
		}
	}

	for unit := range 1000 {
		put("rounds/a/0-1/", unit, unit, 10)
	}
	poll("rounds/a/0-1/", 10_000)

	put("rounds/a/0-1/", 1000, 999, 25) // a unit goes on
	put("rounds/a/0-1/", 1000, 998, 4)  // a retried step starts further back
	put("rounds/a/0-1/", 997, 1000, 1)  // a count lands late
	poll("rounds/a/0-1/", 10_016)
	if work.objects > 10 {
		t.Errorf("a poll listed %d objects", work.objects)
	}

	put("rounds/a/0-2/", 1001, 0, 7)
	poll("rounds/a/0-2/", 7)
}
