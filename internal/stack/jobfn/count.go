package jobfn

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/stack/states"
)

const (
	countEvery   = 15 * time.Second // each count costs an S3 write
	countTimeout = 2 * time.Second
)

// counter tells a command line that may be watching how far one step has come.
type counter struct {
	runner *Runner
	round  string

	mu   sync.Mutex
	last time.Time
}

// storeIfDue is the job's OnProgress.
func (c *counter) storeIfDue(unit job.Unit, items int64) {
	now := c.runner.Env.Clock.Now()
	c.mu.Lock()
	due := now.Sub(c.last) >= countEvery
	if due {
		c.last = now
	}
	c.mu.Unlock()
	if due {
		c.store(unit, items)
	}
}

// store writes a count. A job neither fails nor waits out an outage for the sake of a progress bar.
func (c *counter) store(unit job.Unit, items int64) {
	if items == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	count := states.Count{At: c.runner.Env.Clock.Now(), Unit: unit.Number, Items: items}
	_ = c.runner.Work.Put(ctx, count.Key(c.round), nil, store.Always)
}
