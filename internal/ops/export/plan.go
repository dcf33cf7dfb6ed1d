package export

import (
	"context"
	"encoding/json"

	"github.com/tidemark-db/tidemark/internal/archive"
	"github.com/tidemark-db/tidemark/internal/archive/replay"
	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/job/shuffle"
)

// plan is what an export fixes when it begins.
type plan struct {
	Selection
	Work string `json:"work"` // a folder of the job's state that no earlier plan has used
	// Version is planVersion. The first release has an object under this name, so it
	// fails on a plan of today's, and does not take it for that of an empty table.
	Version json.RawMessage `json:"shape"`
}

const planVersion = "2"

func (p plan) current() bool { return string(p.Version) == planVersion }

func (j Job) divide(ctx context.Context, a *archive.Archive, s Selection) (p plan, err error) {
	p = plan{s, job.NewID(j.Clock.Now()), json.RawMessage(planVersion)}
	p.State.Starts, err = p.State.Source().Divide(ctx, a, replay.PartBytes)
	return p, err
}

// run is a planned export, as one call of the job sees it.
type run struct {
	plan
	state job.State
	table shuffle.Table
	out   folder
}

// open returns store.ErrNotFound if the job has no plan.
func (j Job) open(ctx context.Context, id string) (r *run, err error) {
	r = &run{state: j.State(id)}
	if r.plan, err = job.LoadPlan[plan](ctx, r.state); err != nil {
		return nil, err
	}
	a, err := j.OpenArchive(ctx)
	if err != nil {
		return nil, err
	}
	r.table = shuffle.Table{Env: j.Env, Archive: a, State: r.State, Work: store.Sub(r.state, r.Work), AnyOrder: true, Sizes: j.Sizes}
	r.out, err = j.folder(ctx, id, r.Request)
	return r, err
}

// replan begins again an export that the first release planned, for the same
// state. That release's plan has its own list of the snapshot's files.
func (j Job) replan(ctx context.Context, old *run) (err error) {
	a, s := old.table.Archive, old.Selection
	if s.State.Manifest.Kind == archive.KindExtract {
		s.State.Manifest, err = a.FindManifest(ctx, archive.KindExtract, s.State.Manifest.ID)
	} else {
		s.State.Manifest, err = a.Manifest(ctx, s.State.Plan.Snapshot)
	}
	if err != nil {
		return err
	}
	p, err := j.divide(ctx, a, s)
	if err != nil {
		return err
	}
	p.Work = old.Work // so that what is there is cleared in the end
	return old.state.ReplacePlan(ctx, p)
}
