package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/base/prefetch"
	"github.com/tidemark-db/tidemark/internal/base/seq"
	"github.com/tidemark-db/tidemark/internal/base/store"
)

// Outputs is where the units of one phase record what they make, such as files.
// As a unit goes, it stores a checkpoint with each thing and the Place in its
// input after it. When it is done, it stores the whole list as one object.
type Outputs[Place, Thing any] struct {
	Store store.Store // a folder that only this phase uses
	Units int
}

// Made is some things that a unit has made, and how far it had come then.
type Made[Place, Thing any] struct {
	At     Place   `json:"at"`
	Things []Thing `json:"things,omitempty"`
	Count  int     `json:"count"` // of these things and the unit's earlier ones
}

const doneFolder = "done/"

func doneKey(unit int) string { return fmt.Sprintf("%s%d.json", doneFolder, unit) }

// AllDone reports whether every unit is done.
func (o Outputs[Place, Thing]) AllDone(ctx context.Context) (bool, error) {
	done := 0
	for _, err := range o.Store.List(ctx, doneFolder) {
		if err != nil {
			return false, err
		}
		done++
	}
	return done >= o.Units, nil
}

// Load returns all that a unit has made. It must be done.
func (o Outputs[Place, Thing]) Load(ctx context.Context, unit int) (Made[Place, Thing], error) {
	made, err := store.Load[Made[Place, Thing]](ctx, o.Store, doneKey(unit))
	if errors.Is(err, store.ErrNotFound) {
		err = fault.Damagef("%s is missing; start the job again", store.Locate(o.Store, doneKey(unit)))
	}
	return made, err
}

// Of is Load for each of the given units.
func (o Outputs[Place, Thing]) Of(ctx context.Context, units iter.Seq2[int, error]) iter.Seq2[Made[Place, Thing], error] {
	return prefetch.Map(ctx, units, readers, o.Load)
}

// All yields every thing, unit by unit.
func (o Outputs[Place, Thing]) All(ctx context.Context) iter.Seq2[Thing, error] {
	return seq.FlatMap(o.Of(ctx, seq.Numbers(0, o.Units)), func(made Made[Place, Thing]) iter.Seq2[Thing, error] { return seq.Of(made.Things) })
}

// UnitOutputs is one step's hold on a unit's outputs.
type UnitOutputs[Place, Thing any] struct {
	At    Place // zero at first
	Count int   // of things so far
	Done  bool

	store       store.Store
	unit        int
	checkpoints *Checkpoints[Made[Place, Thing]]
}

// Open finds how far a unit has come.
func (o Outputs[Place, Thing]) Open(ctx context.Context, unit int) (*UnitOutputs[Place, Thing], error) {
	u := &UnitOutputs[Place, Thing]{store: o.Store, unit: unit}
	made, err := store.Load[Made[Place, Thing]](ctx, o.Store, doneKey(unit))
	u.Done = err == nil
	if errors.Is(err, store.ErrNotFound) {
		if u.checkpoints, err = OpenCheckpoints[Made[Place, Thing]](ctx, o.Store, fmt.Sprintf("%d/", unit)); err == nil {
			made = u.checkpoints.Last
		}
	}
	u.At, u.Count = made.At, made.Count
	return u, err
}

// Add records things that are stored. The same step may be running twice. If the
// other recorded something else first, ours is false, and this step has to end.
func (u *UnitOutputs[Place, Thing]) Add(ctx context.Context, at Place, things ...Thing) (ours bool, err error) {
	offered := Made[Place, Thing]{at, things, u.Count + len(things)}
	if err := u.checkpoints.Append(ctx, offered); err != nil {
		return false, err
	}
	stands := u.checkpoints.Last
	u.At, u.Count = stands.At, stands.Count
	offeredJSON, _ := json.Marshal(offered) // Append has marshaled both
	standsJSON, _ := json.Marshal(stands)
	return bytes.Equal(offeredJSON, standsJSON), nil
}

// Finish records the last things, and that the unit is done.
func (u *UnitOutputs[Place, Thing]) Finish(ctx context.Context, at Place, last ...Thing) error {
	var things []Thing
	for made, err := range u.checkpoints.All(ctx) {
		if err != nil {
			return err
		}
		things = append(things, made.Things...)
	}
	things = append(things, last...)
	stands, err := store.PutOrGet(ctx, u.store, doneKey(u.unit), Made[Place, Thing]{at, things, len(things)})
	if err == nil {
		u.At, u.Count, u.Done = stands.At, stands.Count, true
	}
	return err
}

// Tally is some counts, under names that the job chooses.
type Tally map[string]int64

// Add adds another tally's counts.
func (t Tally) Add(other Tally) {
	for name, count := range other {
		t[name] += count
	}
}
