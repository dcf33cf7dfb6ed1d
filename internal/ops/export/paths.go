package export

import (
	"context"

	"github.com/tidemark-db/tidemark/internal/archive"
	"github.com/tidemark-db/tidemark/internal/archive/replay"
	"github.com/tidemark-db/tidemark/internal/dynamo/mask"
	"github.com/tidemark-db/tidemark/internal/dynamo/selection"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/job/shuffle"
)

// A misspelled path to drop or to hash would let values through, and deleting the output
// afterwards would be too late for a pipe or a versioned bucket. So before an export writes
// anything, it reads items until every such path has matched one. That is mostly the first few.

// checkPaths returns the error for the paths that a tally has no match for.
func (s Selection) checkPaths(ctx context.Context, a *archive.Archive, tally job.Tally) error {
	return s.Mask.CheckMatched(tally, func() *selection.Vocabulary { return s.State.Source().Vocabulary(ctx, a) })
}

// matchPaths applies a mask to items until all its paths have matched.
func matchPaths(masker *mask.Masker, all items) error {
	if masker.AllMatched() {
		return nil
	}
	for it, err := range all {
		if err == nil {
			_, err = masker.Apply(it)
		}
		if err != nil || masker.AllMatched() {
			return err
		}
	}
	return nil
}

// pathFinder is the shuffle.Sink that does so for one unit of a job.
type pathFinder struct {
	masker *mask.Masker
	bytes  int
}

func (f *pathFinder) Add(batch replay.Batch) (full bool, err error) {
	f.bytes += len(batch.Lines)
	if err = matchPaths(f.masker, batch.Items()); err == nil && f.masker.AllMatched() {
		err = shuffle.ErrEnough
	}
	return f.bytes >= fileSize, err
}

func (f *pathFinder) Flush(context.Context, int) (job.Tally, error) {
	tally := job.Tally{}
	f.masker.MoveCountsTo(tally)
	f.bytes = 0
	return tally, nil
}
