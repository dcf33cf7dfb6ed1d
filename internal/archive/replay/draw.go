package replay

import (
	"context"
	"iter"
	"math/rand/v2"

	"github.com/tidemark-db/tidemark/internal/archive"
	"github.com/tidemark-db/tidemark/internal/base/seq"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// Draw yields about n random items of a snapshot, or all if it has no more. Of a
// compacted one it reads only so many random blocks; of a scanned one, everything.
func Draw(ctx context.Context, a *archive.Archive, m archive.Manifest, random *rand.Rand, n, blocks int) iter.Seq2[item.Item, error] {
	source := Source{Snapshot: m}
	chosen := source.pieces(ctx, a, 0, source.snapshotParts())
	if m.InKeyOrder() && m.Items > int64(n) {
		// By number and not by hash, or the inside of a large partition would never be drawn.
		items := make([]int64, blocks)
		for i := range items {
			items[i] = random.Int64N(m.Items)
		}
		chosen = a.PiecesAt(ctx, m, items)
	}
	return func(yield func(item.Item, error) bool) {
		isHidden, err := hiddenIn(ctx, a, m)
		if err != nil {
			yield(nil, err)
			return
		}
		var pieces []archive.Piece
		var count int64
		for piece, err := range chosen {
			if err != nil {
				yield(nil, err)
				return
			}
			pieces, count = append(pieces, piece), count+piece.Count()
		}
		for it, err := range itemsIn(ctx, a, seq.Of(pieces)) {
			if (err != nil || random.Int64N(count) < int64(n) && (isHidden == nil || !isHidden(it.Item))) && !yield(it.Item, err) {
				return
			}
		}
	}
}
