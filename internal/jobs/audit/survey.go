package audit

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/table"
	"github.com/tidemark-db/tidemark/internal/vault"
	"github.com/tidemark-db/tidemark/pkg/lineage"
	"github.com/tidemark-db/tidemark/pkg/stream"
)

// Site is an archive, and the stream that its table writes to now.
type Site struct {
	Archive *vault.Archive
	Stream  string
	// NoStream says why Stream is empty, and NoTable whether that is because
	// the archive's table no longer exists.
	NoStream error
	NoTable  bool
}

// Locate finds env's site. A table that has been deleted is no error while its
// archive exists, since its stream holds its last changes for another day.
func Locate(ctx context.Context, env job.Env) (Site, error) {
	t, err := table.Describe(ctx, env.DynamoDB, env.Table)
	if errors.Is(err, table.ErrNotFound) {
		a, openErr := vault.Open(ctx, env.Archive)
		// A mistyped name or region must not be taken for the table's end.
		if openErr == nil && a.Table.Name == env.Table && a.Table.Region == env.DynamoDB.Options().Region {
			return Site{Archive: a, NoStream: err, NoTable: true}, confirmOwner(ctx, env, a, err)
		}
	}
	if err != nil {
		return Site{}, err
	}
	a, err := vault.Attach(ctx, env.Archive, t)
	site := Site{Archive: a}
	site.Stream, site.NoStream = t.Stream()
	return site, err
}

// confirmOwner returns missing unless the archive's stream can still be listed,
// which shows that these credentials are for the table's own account.
func confirmOwner(ctx context.Context, env job.Env, a *vault.Archive, missing error) error {
	head, err := a.Head(ctx)
	if err != nil {
		return err
	}
	if b := head.Reading(); b != nil {
		if l, err := reader(env, Request{}).Survey(ctx, b); err == nil && len(l.Shards) > 0 {
			return nil
		}
	}
	return missing
}

// Survey lists the shards of a table's stream, saves their lineage, applies
// the rules and records any gap. The first one begins coverage, so a snapshot
// calls it before it takes its place in the log.
func Survey(ctx context.Context, env job.Env, a *vault.Archive, t table.Table) (*vault.Head, error) {
	arn, _ := t.Stream() // without one there is still the end of the last to note
	return Site{Archive: a, Stream: arn}.Survey(ctx, env)
}

// Survey is [Survey] for a site that has been located.
func (s Site) Survey(ctx context.Context, env job.Env) (*vault.Head, error) {
	return s.survey(ctx, env, Request{})
}

func (s Site) survey(ctx context.Context, env job.Env, request Request) (*vault.Head, error) {
	head, err := s.Archive.Head(ctx)
	if err != nil {
		return nil, err
	}
	r, known := reader(env, request), len(head.Streams)
	listings := map[string]lineage.Listing{}
	for _, b := range head.Streams {
		if !b.Drained() {
			if listings[b.Stream], err = r.Survey(ctx, b); err != nil {
				return nil, err
			}
		}
	}
	var opened *lineage.Bookmark
	if s.Stream != "" && head.Bookmark(s.Stream) == nil {
		if opened, err = open(ctx, r, s.Stream, request.Start == "latest" && known == 0); err != nil {
			return nil, err
		}
	}
	// A table's description can be out of date, and ending a stream is final.
	// So it takes a new stream, the old one's own word, or time.
	ended := opened != nil
	if b := head.Current(); b != nil && b.Stream != s.Stream {
		ended = ended || listings[b.Stream].Disabled || env.Clock.Now().Sub(b.Since) > time.Minute
	}

	return s.Archive.Update(ctx, func(h *vault.Head) error {
		now := env.Clock.Now()
		follow := ended && len(h.Streams) == known
		for _, b := range h.Streams {
			if follow {
				h.Record(b.Follow(s.Stream, now)...)
			}
			if l, listed := listings[b.Stream]; listed && !b.Drained() {
				h.Record(b.Observe(l, now)...)
				h.Drain(b)
			}
		}
		if follow && opened != nil {
			h.Cover(opened.Clone())
		}
		return nil
	})
}

// open returns a bookmark that begins a stream's coverage.
func open(ctx context.Context, r stream.Reader, arn string, latest bool) (*lineage.Bookmark, error) {
	b := &lineage.Bookmark{Stream: arn}
	l, err := r.Survey(ctx, b)
	if err != nil {
		return nil, err
	}
	b.Observe(l, r.Clock.Now()) // a first listing has no gap to show
	if latest {
		err = r.SkipToLatest(ctx, b)
	}
	return b, err
}

func reader(env job.Env, request Request) stream.Reader {
	return stream.Reader{Client: env.Streams, Clock: env.Clock, EmptyPages: request.EmptyPages}
}
