package lineage_test

import (
	"fmt"
	"time"

	"github.com/tidemark-db/tidemark/pkg/lineage"
)

func Example() {
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	b := &lineage.Bookmark{Stream: "arn:aws:dynamodb:eu-west-1:123456789012:table/orders/stream/1"}
	b.Observe(lineage.Listing{At: now, Shards: []lineage.Shard{
		{ID: "child", Parent: "parent"},
		{ID: "parent", Closed: true},
	}}, now)
	fmt.Println("read", b.Ready())

	b.Advance("parent", lineage.Position{Sequence: "4200", Finished: true, Verified: now})
	fmt.Println("then", b.Ready())

	for _, gap := range b.Stale(now.Add(30 * time.Hour)) {
		fmt.Println(gap.Cause, gap.Shard, gap.From.Format(time.Kitchen), "to", gap.To.Format(time.Kitchen))
	}
	// Output:
	// read [parent]
	// then [child]
	// stale-shard child 12:00AM to 7:00AM
}
