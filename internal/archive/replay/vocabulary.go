package replay

import (
	"context"
	"math/rand/v2"

	"github.com/tidemark-db/tidemark/internal/archive"
	"github.com/tidemark-db/tidemark/internal/dynamo/selection"
)

// A vocabulary comes from about this many items and changes, from a few places.
const sampled, sampledPlaces = 1000, 4

// Vocabulary returns the words of a small sample of the source, whatever it selects.
// They serve only to suggest spellings, so an error merely ends the sample.
func (s Source) Vocabulary(ctx context.Context, a *archive.Archive) *selection.Vocabulary {
	words := selection.NewVocabulary(a.Key)
	s.Items = selection.Selection{}
	items := s.SnapshotItems(ctx, a)
	if s.Snapshot.InKeyOrder() {
		items = Draw(ctx, a, s.Snapshot, rand.New(rand.NewPCG(0, 0)), sampled, sampledPlaces) //nolint:gosec // any places will do
	}
	count := 0
	for it, err := range items {
		if err != nil || count == sampled {
			break
		}
		words.Add(it)
		count++
	}
	for c, err := range a.SampleChanges(ctx, s.Window.Select(s.Log), sampled, sampledPlaces) {
		if err != nil {
			break
		}
		words.Add(c.Before)
		words.Add(c.After)
	}
	return words
}
