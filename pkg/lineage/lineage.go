// Package lineage holds the rules for reading a DynamoDB stream without losing
// or reordering a change, and for saying so when one may have been lost.
//
// A stream is a forest of shards. One key's changes are in order within a
// shard, and a parent's come before its children's; neither clocks nor the
// sequence numbers of different shards say anything about order. DynamoDB drops
// records and shards after a day and does not tell a reader what it missed, so
// a [Bookmark] keeps, for each shard, how far it was read and until when that
// was known to be all.
//
// The package does no I/O and has no clock. Package stream applies it.
package lineage

import (
	"cmp"
	"strings"
	"time"
)

const (
	// StaleAfter is how long a shard may go unverified before trimming could
	// have taken a record: DynamoDB's 24 hours, less a margin.
	StaleAfter = 23 * time.Hour
	// ListingLag is how long after a shard is seen closed a listing is trusted
	// to hold all of its children.
	ListingLag = 10 * time.Second
)

// Shard is an entry of a listing.
type Shard struct {
	ID     string
	Parent string // empty for a stream's first shards
	Closed bool   // it has an EndingSequenceNumber
}

// Listing is a complete answer of DescribeStream.
type Listing struct {
	At       time.Time // when its first page was asked for
	Disabled bool      // the stream is off, going off, or has expired
	Shards   []Shard   // in any order
	// Gone holds those of [Bookmark.Missing] that a further listing lacked too
	// and that GetShardIterator refused. Absence from one listing proves nothing.
	Gone []string
}

// CompareSequences orders two sequence numbers of one shard as numbers. They
// have up to 40 digits, and their lengths differ. The empty one comes first.
func CompareSequences(a, b string) int {
	if a == "" || b == "" {
		return strings.Compare(a, b)
	}
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// onTheWall drops a time's monotonic reading, which stands still while a
// machine is suspended. Retention does not.
func onTheWall(t time.Time) time.Time { return t.Round(0) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
