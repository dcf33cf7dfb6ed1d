package job

import (
	"context"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"

	"github.com/tidemark-db/tidemark/internal/archive"
	"github.com/tidemark-db/tidemark/internal/base/clock"
	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/dynamo/budget"
)

// Env is everything a job may touch.
type Env struct {
	DynamoDB *dynamodb.Client
	Streams  *dynamodbstreams.Client
	Clock    clock.Clock
	Log      *slog.Logger

	Table     string       // the table that the archive holds
	Archive   store.Store  // nil for a command that names no archive
	Failures  store.Store  // the trigger's failure destination, or nil
	OpenStore store.Opener // for the other locations that a request names

	Caps budget.Caps

	// OnProgress, if set, hears how many items a unit has handled so far. It
	// is called from many goroutines.
	OnProgress func(unit Unit, items int64)
	// Confirm, if set, is asked by a job that has checked its input, before it changes
	// a table. It gets the result that the job expects, and may return ErrDeclined.
	Confirm func(ctx context.Context, expected any) error
}

// ErrDeclined reports that the user did not agree to a job.
var ErrDeclined = fault.Usagef("not confirmed, so nothing was changed; --yes goes ahead without asking")

// OpenArchive opens the archive, with its warnings going to the job's log.
func (e Env) OpenArchive(ctx context.Context) (*archive.Archive, error) {
	a, err := archive.Open(ctx, e.Archive)
	if err == nil {
		a.Log = e.Log
	}
	return a, err
}

// Progress reports a unit's count between the ends of its steps.
func (e Env) Progress(unit Unit, items int64) {
	if e.OnProgress != nil {
		e.OnProgress(unit, items)
	}
}

// GoOn returns a function for a step to call as it works, with the unit's count so
// far. The function reports the count now and then, and says whether the step has time left.
func (e Env) GoOn(ctx context.Context, unit Unit, until time.Time) func(items int64) bool {
	const every = 1024
	var reported int64
	return func(items int64) bool {
		if items >= reported+every {
			reported = items
			e.Progress(unit, items)
		}
		return e.Clock.Now().Before(until) && ctx.Err() == nil
	}
}

// Concurrency returns how many of a phase's units may run at once.
func (e Env) Concurrency(wanted, units int) int {
	if e.Caps.Concurrency > 0 {
		wanted = min(wanted, e.Caps.Concurrency)
	}
	return max(1, min(wanted, units))
}
