package lineage

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Missing returns the shards that a listing should hold and does not, sorted:
// those in the bookmark, and the parents of new ones. Find out which of them
// are gone, and say so in the listing, before observing it.
func (b *Bookmark) Missing(l Listing) []string {
	missing := map[string]bool{}
	for id, m := range b.Shards {
		if !m.Gone {
			missing[id] = true
		}
	}
	for _, s := range l.Shards {
		if _, known := b.Shards[s.Parent]; !known && s.Parent != "" {
			missing[s.Parent] = true
		}
	}
	for _, s := range l.Shards {
		delete(missing, s.ID)
	}
	return slices.Sorted(maps.Keys(missing))
}

// Observe brings the bookmark up to date with a listing, and returns the gaps
// that the listing and the passing of time reveal. Each is returned once.
func (b *Bookmark) Observe(l Listing, now time.Time) []Gap {
	if l.At.Before(b.Listed) {
		return nil // it may show shards that a later listing has let go
	}
	b.Listed, now = l.At, onTheWall(now)
	b.open(l, now)
	var gaps []Gap
	for _, id := range b.ParentsFirst() {
		// A shard that went before its parent waits its turn, or its children
		// would be read ahead of their grandparent.
		if m := b.Shards[id]; slices.Contains(l.Gone, id) && (m.Finished || b.isNext(m)) {
			gaps = append(gaps, b.lose(id, now)...)
		}
	}
	b.settle(l, now)
	b.forget()
	return append(gaps, b.Stale(now)...)
}

// Stale returns a gap for each ready shard with nothing read that was last
// verified more than [StaleAfter] ago. Each is returned once.
func (b *Bookmark) Stale(now time.Time) []Gap {
	var gaps []Gap
	for _, id := range b.Ready() {
		if b.Shards[id].Sequence == "" {
			gaps = append(gaps, b.FromHorizon(id, now)...)
		}
	}
	return gaps
}

// open adds the listed shards that are new, and the parents that they name.
func (b *Bookmark) open(l Listing, now time.Time) {
	first := b.Since.IsZero()
	// Whatever has not been listed before began after everything was verified.
	unseen := b.Verified()
	if first {
		b.Since = now
	}
	if b.Shards == nil {
		b.Shards = map[string]Mark{}
	}
	var added []Shard
	for _, s := range l.Shards {
		m, known := b.Shards[s.ID]
		if known && !m.Unlisted {
			continue
		}
		m.Parent, m.Unlisted = s.Parent, false
		if s.Parent == "" {
			m.Verified = later(m.Verified, unseen)
		}
		b.Shards[s.ID] = m
		added = append(added, s)
	}
	for _, s := range added {
		if _, known := b.Shards[s.Parent]; !known && s.Parent != "" {
			b.Shards[s.Parent] = Mark{Position: Position{Verified: unseen}, Unlisted: true, Prior: b.Shards[s.ID].Prior}
		}
	}
	for _, s := range l.Shards {
		if s.Closed {
			b.close(s.ID, now, first)
		}
		b.close(s.Parent, now, first) // however open it still looks
	}
}

func (b *Bookmark) close(id string, at time.Time, prior bool) {
	if m, known := b.Shards[id]; known && m.Closed.IsZero() {
		m.Closed, m.Prior = at, m.Prior || prior
		b.Shards[id] = m
	}
}

// lose marks a shard as gone. That is a gap unless it was finished, or closed
// before coverage began with nothing of its line read.
func (b *Bookmark) lose(id string, now time.Time) []Gap {
	m := b.Shards[id]
	// Children that were never listed show as the missing parents of later
	// shards, but an ended stream may expire with none of those left.
	whole := m.Finished && (m.Settled || !b.Ended)
	var gaps []Gap
	if beforeUs := m.Prior && b.verified(m).IsZero(); !whole && !beforeUs {
		cause := ShardGone
		if m.Unlisted || m.Finished {
			cause = ParentGone
		}
		gap := b.expired(cause, id, now)
		if !m.Prior && gap.To.Before(later(b.verified(m), b.Since)) {
			// It went sooner than retention explains, so nothing bounds the loss.
			gap.From, gap.To, gap.Uncovered = later(b.verified(m), b.Since), now, false
		}
		gaps = append(gaps, gap)
		m = b.Shards[id]
	}
	m.Finished, m.Settled, m.Gone = true, true, true
	b.Shards[id] = m
	return gaps
}

// settle notes the closed shards whose children have had time to be listed.
func (b *Bookmark) settle(l Listing, now time.Time) {
	hasChild := map[string]bool{}
	for _, m := range b.Shards {
		hasChild[m.Parent] = true
	}
	for id, m := range b.Shards {
		if m.Finished && m.Closed.IsZero() {
			m.Closed = now
		}
		waited := !m.Closed.IsZero() && l.At.Sub(m.Closed) >= ListingLag
		m.Settled = m.Settled || waited && (hasChild[id] || b.Ended)
		b.Shards[id] = m
	}
}

// forget drops the gone shards that no remaining shard names as its parent.
// An ended stream keeps them, for the time at which it was last verified.
func (b *Bookmark) forget() {
	needed := map[string]bool{}
	for _, m := range b.Shards {
		needed[m.Parent] = needed[m.Parent] || !m.Gone
	}
	maps.DeleteFunc(b.Shards, func(id string, m Mark) bool { return m.Gone && !needed[id] && !b.Ended })
}

// FromHorizon records that a shard is about to be read from the trim horizon,
// because nothing was read from it yet or because its position has been
// trimmed. The horizon hides what fell behind it, so this is a gap unless the
// shard was verified within [StaleAfter].
func (b *Bookmark) FromHorizon(id string, now time.Time) []Gap {
	m, now := b.Shards[id], onTheWall(now)
	if now.Sub(cmp.Or(b.verified(m), b.Since)) <= StaleAfter {
		return nil
	}
	if m.Sequence == "" {
		return []Gap{b.expired(StaleShard, id, now)}
	}
	return []Gap{b.expired(Trimmed, id, now)}
}

// Follow takes the ARN of the stream that the table writes to now, or "" if it
// has none. If that is not b's, it ends b, which should still be drained while
// it lasts, and returns a gap that stays open until coverage begins again.
func (b *Bookmark) Follow(current string, now time.Time) []Gap {
	if current == b.Stream || b.Ended {
		return nil
	}
	b.Ended = true
	cause := StreamReplaced
	if current == "" {
		cause = StreamOff
	}
	return []Gap{{Cause: cause, Stream: b.Stream, From: later(b.Verified(), b.Since), Found: now}}
}
