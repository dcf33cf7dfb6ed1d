package lineage

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Bookmark is how far one stream has been read. It only moves forward, and
// survives a round trip through JSON. Make one with just Stream set; its first
// [Bookmark.Observe] opens every listed shard and begins coverage.
type Bookmark struct {
	Stream string          `json:"stream"`          // the stream's ARN
	Since  time.Time       `json:"since,omitzero"`  // when coverage began
	Listed time.Time       `json:"listed,omitzero"` // the last listing
	Ended  bool            `json:"ended,omitempty"` // the table no longer writes to this stream
	Shards map[string]Mark `json:"shards"`
}

// Position is how far one shard has been read. The zero Position is a shard
// that has been opened, with nothing read.
type Position struct {
	Sequence string `json:"sequence,omitempty"` // of the last record read
	Finished bool   `json:"finished,omitempty"` // nothing is left to read
	// Verified is a time before which the shard has no unread record.
	Verified time.Time `json:"verified,omitzero"`
}

// Mark is a shard's position, and what listings have said about it.
type Mark struct {
	Position
	Parent   string    `json:"parent,omitempty"`
	Closed   time.Time `json:"closed,omitzero"`    // first listed as closed, or with a child
	Settled  bool      `json:"settled,omitempty"`  // all of its children have been listed
	Prior    bool      `json:"prior,omitempty"`    // it closed before coverage began
	Unlisted bool      `json:"unlisted,omitempty"` // so far known only as a parent
	Gone     bool      `json:"gone,omitempty"`     // DynamoDB has forgotten it
}

// Clone returns a copy that shares nothing with b.
func (b *Bookmark) Clone() *Bookmark {
	clone := *b
	clone.Shards = maps.Clone(b.Shards)
	return &clone
}

// Ready returns the shards that may be read now, longest unverified first: the
// unfinished ones whose parent is finished or gone. Read each after its
// Sequence or, if it has none, from the trim horizon; call
// [Bookmark.FromHorizon] when doing that.
func (b *Bookmark) Ready() []string {
	var ready []string
	for id, m := range b.Shards {
		if b.isNext(m) && !m.Unlisted {
			ready = append(ready, id)
		}
	}
	slices.SortFunc(ready, func(x, y string) int {
		return cmp.Or(b.verified(b.Shards[x]).Compare(b.verified(b.Shards[y])), cmp.Compare(x, y))
	})
	return ready
}

// isNext reports whether m is the oldest unfinished shard of its line.
func (b *Bookmark) isNext(m Mark) bool {
	parent, known := b.Shards[m.Parent]
	return !m.Finished && (!known || parent.Finished)
}

// Advance moves a shard forward to p. Whatever in p is behind is ignored.
func (b *Bookmark) Advance(id string, p Position) {
	m, known := b.Shards[id]
	if !known || m.Finished {
		return
	}
	if CompareSequences(p.Sequence, m.Sequence) > 0 {
		m.Sequence = p.Sequence
	}
	m.Finished = p.Finished
	m.Verified = later(b.verified(m), p.Verified)
	b.Shards[id] = m
}

// verified counts what a shard inherits: it cannot have had a record while its
// parent was still being written.
func (b *Bookmark) verified(m Mark) time.Time {
	return later(m.Verified, b.Shards[m.Parent].Verified)
}

// Unverified returns the ready shards that are not verified through t. Given
// the time that coverage began, it returns those that have never been.
func (b *Bookmark) Unverified(t time.Time) []string {
	return slices.DeleteFunc(b.Ready(), func(id string) bool { return !b.verified(b.Shards[id]).Before(t) })
}

// Verified returns the time before which the whole stream has no unread
// record, outside the gaps reported so far. It is zero until there is one.
//
// A finished shard holds this time back until its children are all known,
// since one that is listed late may already have records.
func (b *Bookmark) Verified() time.Time {
	var holding, all []time.Time
	for _, m := range b.Shards {
		all = append(all, b.verified(m))
		if b.isNext(m) || m.Finished && !m.Settled {
			holding = append(holding, b.verified(m))
		}
	}
	switch {
	case len(holding) > 0:
		return slices.MinFunc(holding, time.Time.Compare)
	case len(all) > 0:
		// The stream is over and read, and it was on when any shard last was.
		return slices.MaxFunc(all, time.Time.Compare)
	}
	return time.Time{}
}

// Drained reports whether the stream has ended and nothing is left to read.
func (b *Bookmark) Drained() bool {
	for _, m := range b.Shards {
		if !m.Finished || !m.Settled {
			return false
		}
	}
	return b.Ended
}

// Families returns a bookmark of just the given ready shards and their
// descendants. Bookmarks of different families can be read independently.
func (b *Bookmark) Families(roots ...string) *Bookmark {
	children := map[string][]string{}
	for id, m := range b.Shards {
		children[m.Parent] = append(children[m.Parent], id)
	}
	part := *b
	part.Shards = map[string]Mark{}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		m, known := b.Shards[id]
		if _, taken := part.Shards[id]; known && !taken {
			m.Verified = b.verified(m)
			part.Shards[id] = m
			queue = append(queue, children[id]...)
		}
	}
	return &part
}

// ParentsFirst returns every shard, each after its parent.
func (b *Bookmark) ParentsFirst() []string {
	depth := map[string]int{}
	for id := range b.Shards {
		for m, known := b.Shards[id]; known && depth[id] <= len(b.Shards); m, known = b.Shards[m.Parent] {
			depth[id]++
		}
	}
	return slices.SortedFunc(maps.Keys(depth), func(x, y string) int {
		return cmp.Or(cmp.Compare(depth[x], depth[y]), cmp.Compare(x, y))
	})
}
