package client

import (
	"context"
	"time"

	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/stack/states"
)

// countsOverlap is how far back each listing starts, since a count can land after a later one.
const countsOverlap = 5 * time.Second

// counts adds up what the units of one round have reported.
type counts struct {
	round  string
	newest time.Time
	byUnit map[int]int64
	items  int64
}

// read takes in the counts that are new since the last call. After an error, the next call carries on.
func (c *counts) read(ctx context.Context, work store.Store, round string) {
	if round != c.round {
		*c = counts{round: round, byUnit: map[int]int64{}}
	}
	from := states.Count{At: c.newest.Add(-countsOverlap)}
	for object, err := range work.ListAfter(ctx, states.CountsPrefix(round), from.Key(round)) {
		if err != nil {
			return
		}
		count, err := states.ParseCount(object.Key)
		if err != nil {
			continue
		}
		c.newest = count.At
		if more := count.Items - c.byUnit[count.Unit]; more > 0 {
			c.byUnit[count.Unit] = count.Items
			c.items += more
		}
	}
}
