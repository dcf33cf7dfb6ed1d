package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/dynamo/writer"
)

// Batch identifies one batch of a journal. Units are written and rolled back in
// parallel, so all edits of one key must be in the same unit.
type Batch struct {
	Table int   // an index into the header's Tables
	Unit  int   // the unit's number within that table
	N     int64 // higher for a later batch of the unit, which is rolled back earlier
}

// Name returns the batch's name in Batches, such as "0-3/000000000017". The part
// before the slash is the name of its unit.
func (b Batch) Name() string { return fmt.Sprintf("%d-%d/%012d", b.Table, b.Unit, b.N) }

// TableOf returns the table whose edits the named unit holds.
func (j *Journal) TableOf(unit string) (writer.Table, error) {
	number, _, _ := strings.Cut(unit, "-")
	n, err := strconv.Atoi(number)
	if err != nil || n >= len(j.Tables) {
		return writer.Table{}, fault.Damagef("%s has entries under %q, which is none of its tables", j.Store, unit)
	}
	return j.Tables[n], nil
}

// Overwrite records entries as batch b, and then writes their edits without a
// condition. If an earlier try has recorded b, Overwrite carries out that try's
// entries instead. It returns the entries that it carried out, with their outcomes.
// w.Gate should be the journal's Gate.
//
// An earlier try's entries may be hours old, so their keys are read again first:
//
//  1. Try A records the edit "X to Y", and dies.
//  2. The application writes Z at that key.
//  3. Try B finds A's batch. If it wrote Y, then Z would be lost for good,
//     because the journal holds only X.
//
// So a key that holds neither X nor Y is left alone, and its entry is a Conflict.
func (j *Journal) Overwrite(ctx context.Context, w *writer.Writer, b Batch, entries []Entry) ([]Entry, error) {
	entries, ours, err := j.record(ctx, b, entries)
	if err == nil && !ours {
		var outcomes []writer.Outcome
		outcomes, err = w.Judge(ctx, toMake(entries))
		if err == nil {
			setOutcomes(entries, outcomes, false)
		}
	}
	if err != nil {
		return nil, err
	}
	outcomes, err := w.Overwrite(ctx, toMake(entries), j != nil)
	if err != nil {
		return nil, err
	}
	setOutcomes(entries, outcomes, ours)
	return entries, nil
}

// Swap records entries as batch b, and then makes each edit only if its key still
// holds Before. It returns the entries that it carried out, with their outcomes.
// ours is false if an earlier try had recorded b, so that they are that try's
// entries. A key that already holds After then counts as Made, since the earlier
// try may have written it.
//
// Swap also writes the unmade/ and retried/ objects, which Made explains.
func (j *Journal) Swap(ctx context.Context, w *writer.Writer, b Batch, entries []Entry) (_ []Entry, ours bool, err error) {
	entries, ours, err = j.record(ctx, b, entries)
	if err == nil && !ours {
		// This must be stored before the table is written. See Made.
		err = store.Create(ctx, j.Store, "retried/"+b.Name(), nil)
	}
	if err != nil {
		return nil, false, err
	}
	outcomes, err := w.Swap(ctx, toMake(entries))
	if err != nil {
		return nil, false, err
	}
	unmade := setOutcomes(entries, outcomes, ours)
	if j != nil && ours && len(unmade) > 0 {
		_, err = store.PutOrGet(ctx, j.Store, "unmade/"+b.Name(), unmade)
	}
	return entries, ours, err
}

// setOutcomes copies outcomes, in order, to the entries that toMake selected. It
// returns the indexes of those entries whose edits were not made after all.
func setOutcomes(entries []Entry, outcomes []writer.Outcome, ours bool) (unmade []int) {
	for i := range entries {
		e := &entries[i]
		if e.Outcome != writer.Made {
			continue
		}
		e.Outcome, outcomes = outcomes[0], outcomes[1:]
		if e.Outcome == writer.Unchanged && !ours {
			e.Outcome = writer.Made
		}
		if e.Outcome != writer.Made {
			unmade = append(unmade, i)
		}
	}
	return unmade
}

// record stores entries as batch b, unless another try has stored b first. Then
// it returns that try's entries, and ours is false. The package comment says why.
func (j *Journal) record(ctx context.Context, b Batch, entries []Entry) (_ []Entry, ours bool, err error) {
	if j == nil || len(entries) == 0 {
		return entries, true, nil
	}
	err = j.Entries().Put(ctx, b.Name(), entries, store.IfAbsent)
	if !errors.Is(err, store.ErrConflict) {
		return entries, true, err
	}
	entries, err = j.Entries().Get(ctx, b.Name())
	return entries, false, err
}

// toMake returns the edits of the entries that have no other outcome than Made.
func toMake(entries []Entry) []writer.Edit {
	edits := make([]writer.Edit, 0, len(entries))
	for _, e := range entries {
		if e.Outcome == writer.Made {
			edits = append(edits, e.Edit)
		}
	}
	return edits
}

// Made returns the entries of a batch whose edits the job may have made, which are the
// ones that a rollback must reverse. One that has been Erased since keeps its place
// among them, because a rollback's checkpoint counts how many are done.
//
// A batch is stored before its edits are tried, so it can list an edit that the
// job never made. The batch's unmade/ object names those, and Made leaves them out:
//
//  1. The job records "delete X".
//  2. The application deletes X itself.
//  3. The job's conditional delete fails, and Swap lists the edit in unmade/.
//  4. A rollback skips the edit. Otherwise it would bring X back.
//
// But unmade/ says only what the try that recorded the batch saw. If the batch
// also has a retried/ object, Made ignores unmade/:
//
//  1. Try A records "delete X".
//  2. Try B finds A's batch, creates retried/, and deletes X.
//  3. A's conditional delete fails, and A lists the edit in unmade/.
//  4. The job did delete X, so a rollback must not skip the edit.
func (j *Journal) Made(ctx context.Context, name string) ([]Entry, error) {
	entries, err := j.Entries().Get(ctx, name)
	if err != nil {
		return nil, err
	}
	unmade, err := store.Load[[]int](ctx, j.Store, "unmade/"+name)
	if err == nil {
		_, _, err = j.Store.Get(ctx, "retried/"+name)
		if err == nil {
			unmade = nil
		}
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	for _, i := range unmade {
		if i < 0 || i >= len(entries) {
			return nil, fault.Damagef("%s does not belong to its batch", store.Locate(j.Store, "unmade/"+name))
		}
		entries[i] = Entry{Outcome: writer.Conflict}
	}
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Outcome != writer.Made && !e.WasMade }), nil
}
