package load

import (
	"context"
	"encoding/json"

	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/store"
)

// conclude ends a job that has nothing left to write.
func (j *Job) conclude(ctx context.Context, r *run, s staged) (job.Next, error) {
	result, err := j.result(ctx, r, s)
	if err != nil {
		return job.Next{}, err
	}
	jl, err := r.journal(ctx)
	if err == nil {
		err = jl.Finish(ctx)
	}
	if err != nil {
		return job.Next{}, err
	}
	output, err := json.Marshal(r.feed.Result(result))
	if err == nil {
		_, err = store.Decide(ctx, r.work, resultKey, ending{r.id, output})
	}
	if err != nil {
		return job.Next{}, err
	}
	next, _, err := r.over(ctx)
	return next, err
}

func (j *Job) result(ctx context.Context, r *run, s staged) (result Result, err error) {
	result = Result{Table: r.Table, DryRun: r.DryRun, Records: s.Records, Counts: s.Counts}
	if !r.DryRun || r.plan.Guarded {
		result.Counts = Counts{Unchanged: s.Counts.Unchanged, Skipped: s.Counts.Skipped}
		for lane := range s.Lanes {
			trail, err := r.trail(ctx, lane)
			if err != nil {
				return result, err
			}
			result.add(trail.Last.Counts)
		}
	}
	result.Items = result.Counts.Items()
	if result.Conflicts > 0 {
		if result.Listed, err = r.report().List(ctx); err != nil {
			return result, err
		}
	}
	if r.journaled() {
		result.Journal = r.place.String()
	}
	if !r.DryRun {
		return result, nil
	}
	if r.plan.Guarded {
		result.ChangesAt = r.report().Store.String()
	}
	if !r.reads() {
		s.Needs.ReadUnits = 0
	}
	budgets, err := j.budgets(r, r.plan.Table.Description)
	result.Estimate = new(budgets.Estimate(s.Needs))
	return result, err
}
