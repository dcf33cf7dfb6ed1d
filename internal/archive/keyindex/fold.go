package keyindex

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/base/prefetch"
	"github.com/tidemark-db/tidemark/internal/base/seq"
)

const (
	// growth is how many times larger a fold's run is than its first input. So a
	// log has fewer than that many runs of each size, and an entry is written
	// again only once for each size.
	growth = 8
	// maxInputs is the most runs that one fold reads.
	maxInputs = 32
)

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// Add makes a run of the entries of all the changes from one offset up to another.
// If another writer covers any of them first, the run is left for prune.
func (x Index) Add(ctx context.Context, from, to int64, last Anchor, entries []Entry) error {
	r := Run{ID: newID(), From: from, To: to, Last: last}
	if int64(len(entries)) != r.Count() {
		return fmt.Errorf("%d entries do not index changes %d to %d", len(entries), from, to)
	}
	return x.writeNextPart(ctx, r, nil, entries)
}

func (x Index) writeNextPart(ctx context.Context, r Run, inputs []Run, entries []Entry) error {
	if err := x.writePart(ctx, r.PartName(r.Written), r.From, entries); err != nil {
		return err
	}
	r.Written++
	r.Hottest = max(r.Hottest, hottest(entries))
	return x.update(ctx, func(c *Catalog) { c.enter(r, inputs) })
}

// hottest returns the most that one partition has of some sorted entries.
func hottest(entries []Entry) (most int64) {
	var count int64
	for i, e := range entries {
		if i > 0 && e.Tag.Partition() != entries[i-1].Tag.Partition() {
			count = 0
		}
		count++
		most = max(most, count)
	}
	return most
}

// Fold writes one part of the next fold, and reports whether there was one to
// write. The log has been pruned up to oldest. A damaged input is dropped, and
// returned as an error.
func (x Index) Fold(ctx context.Context, c Catalog, oldest int64) (bool, error) {
	r, due := x.nextFold(c, oldest)
	if !due {
		return false, nil
	}
	read := func(ctx context.Context, input Run) ([]Entry, error) {
		return x.Search(ctx, input, r.PartTags(r.Written), r.From)
	}
	inputs, done := c.under(r), 0
	entries := make([]Entry, 0, r.Count()>>r.Bits*17/16)
	for found, err := range prefetch.Map(ctx, seq.Of(inputs), growth, read) {
		if errors.Is(err, fault.Damage) {
			return true, x.dropDamaged(ctx, inputs[done], err)
		}
		if err != nil {
			return true, err
		}
		entries = append(entries, found...)
		done++
	}
	return true, x.writeNextPart(ctx, r, inputs, entries)
}

// dropDamaged returns nil if the run is no longer listed: another writer folded it.
func (x Index) dropDamaged(ctx context.Context, r Run, damage error) error {
	c, err := x.Catalog(ctx)
	if err != nil || !c.Has(r) {
		return err
	}
	if err := x.Drop(ctx, r); err != nil {
		return err
	}
	return damage
}

// nextFold returns the run to write a part of. A new fold among the newest runs
// comes before an unfinished one, which may be large and take hours.
func (x Index) nextFold(c Catalog, oldest int64) (Run, bool) {
	var unfinished Run
	if n := len(c.Folds); n > 0 {
		unfinished = c.Folds[n-1]
	}
	for i, r := range c.Runs {
		if r.From < unfinished.To {
			continue
		}
		inputs := x.neighbours(c.Runs[i:])
		last := inputs[len(inputs)-1]
		switch from := max(r.From, oldest); {
		case len(inputs) >= growth && last.To-r.From >= growth*r.Count():
			return x.newFold(from, last), true
		case from-r.From > r.Count()/4: // worth writing again without what has been pruned
			return x.newFold(from, r), true
		}
	}
	return unfinished, len(c.Folds) > 0
}

// neighbours returns as many of the first runs as one fold may read. They leave
// no hole. One partition's entries all go into one part, which has to fit in
// memory, so a very hot partition keeps runs from being folded further.
func (x Index) neighbours(runs []Run) []Run {
	n, hot := 1, runs[0].Hottest
	for ; n < min(len(runs), maxInputs) && runs[n].From == runs[n-1].To; n++ {
		hot += runs[n].Hottest
		if hot > 2*x.PartEntries {
			break
		}
	}
	return runs[:n]
}

func (x Index) newFold(from int64, last Run) Run {
	r := Run{ID: newID(), From: from, To: last.To, Last: last.Last}
	for r.Count()>>r.Bits > x.PartEntries {
		r.Bits++
	}
	return r
}
