package stream

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams/types"

	"github.com/tidemark-db/tidemark/pkg/lineage"
)

const (
	// patience multiplies EmptyPages where more is known to be coming: a closed
	// shard's end, or a record that a second opinion has shown.
	patience = 100
	// maxReopenings bounds the iterators that may expire or be trimmed in a row.
	maxReopenings = 5
)

// A poll reads one shard until it is finished or has caught up.
type poll struct {
	Reader
	stream, shard string
	closed        bool
	ended         bool      // the table has left the stream, so quiet says nothing about it
	sequence      string    // of the last record passed on
	idleAt        time.Time // when it was last verified, unless a record has come since
	send          func(event)
}

func (r Reader) newPoll(b *lineage.Bookmark, shard string) *poll {
	m := b.Shards[shard]
	return &poll{Reader: r, stream: b.Stream, shard: shard, closed: !m.Closed.IsZero(), ended: b.Ended, sequence: m.Sequence, idleAt: m.Verified}
}

func (p *poll) run(ctx context.Context, events chan<- event) {
	p.send = func(e event) {
		e.shard = p.shard
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	p.send(event{last: true, err: p.read(ctx)})
}

func (p *poll) read(ctx context.Context) error {
	began := p.Clock.Now()
	var err error
	for reopenings := 0; reopenings < maxReopenings; reopenings++ {
		before := p.sequence
		var iterator string
		if iterator, err = p.open(ctx, trimmed(err)); trimmed(err) || notFound(err) {
			return nil // the shard itself is going
		} else if err == nil {
			err = p.follow(ctx, iterator, began)
		}
		switch {
		case notFound(err):
			return nil
		case !trimmed(err) && !is[*types.ExpiredIteratorException](err):
			return err
		case p.sequence != before:
			reopenings = 0
		}
	}
	return err
}

// open returns an iterator after the last record read or, if there is none or
// it has been trimmed, at the trim horizon, which the bookmark must hear of.
func (p *poll) open(ctx context.Context, wasTrimmed bool) (string, error) {
	if p.sequence != "" && !wasTrimmed {
		iterator, err := p.iterator(ctx, p.stream, p.shard, types.ShardIteratorTypeAfterSequenceNumber, p.sequence)
		if !trimmed(err) {
			return iterator, err
		}
	}
	iterator, err := p.iterator(ctx, p.stream, p.shard, types.ShardIteratorTypeTrimHorizon, "")
	if err == nil {
		p.send(event{horizon: p.Clock.Now()})
	}
	return iterator, err
}

// follow reads on from an iterator. Only a null iterator finishes a shard. An
// open one has caught up at a record from after began, or after a run of empty
// pages, and is then verified through the time when that run began.
func (p *poll) follow(ctx context.Context, iterator string, began time.Time) error {
	quietSince := p.Clock.Now()
	for empty := 0; empty < patience*p.EmptyPages; {
		records, next, err := p.page(ctx, iterator)
		if err != nil {
			return err
		}
		iterator = next
		if empty++; len(records) > 0 {
			empty, quietSince = 0, p.Clock.Now()
		}
		switch reached := p.pass(records, next == ""); {
		case next == "":
			return nil
		case p.closed:
		case !reached.Before(began):
			return nil
		case empty == p.EmptyPages && !p.knownBehind(ctx):
			if !p.ended {
				p.send(event{position: lineage.Position{Verified: quietSince}})
			}
			return nil
		}
	}
	return nil
}

// pass sends on the records that are new, and returns the time of the last.
func (p *poll) pass(records []Record, finished bool) (reached time.Time) {
	for len(records) > 0 && !p.unread(records[0].Sequence) {
		records = records[1:] // read again from the trim horizon
	}
	if n := len(records); n > 0 {
		p.sequence, p.idleAt, reached = records[n-1].Sequence, time.Time{}, records[n-1].Time
	}
	if len(records) > 0 || finished {
		// A record dated ahead of this clock vouches for no future.
		verified := reached
		if now := p.Clock.Now(); verified.After(now) {
			verified = now
		}
		p.send(event{records: records, position: lineage.Position{Sequence: p.sequence, Finished: finished, Verified: verified}})
	}
	return reached
}
