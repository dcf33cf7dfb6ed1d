package export

import (
	"github.com/tidemark-db/tidemark/internal/dynamo/mask"
	"github.com/tidemark-db/tidemark/internal/formats/encode"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// rewriter makes what is written of each item: masked and, in a tabular format, as a row.
type rewriter struct {
	masker *mask.Masker
	layout *encode.Layout // nil unless the format is tabular
}

// newRewriter takes the columns that were found, if the export finds any.
func (s Selection) newRewriter(key item.Schema, masker *mask.Masker, columns *encode.Columns) (r rewriter, err error) {
	r.masker = masker
	if s.Request.Schema != nil {
		r.layout, err = s.Request.Schema.Layout(key)
	} else if columns != nil {
		r.layout = columns.Layout(s.Request.Format)
	}
	return r, err
}

// takeTally returns the counts since the last call.
func (r rewriter) takeTally() job.Tally {
	tally := job.Tally{}
	r.masker.MoveCountsTo(tally)
	r.layout.MoveCountsTo(tally)
	return tally
}

// masked yields some items with a mask applied.
func masked(masker *mask.Masker, all items) items {
	return func(yield func(item.Item, error) bool) {
		for it, err := range all {
			if err == nil {
				it, err = masker.Apply(it)
			}
			if !yield(it, err) {
				return
			}
		}
	}
}
