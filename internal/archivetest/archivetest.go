// Package archivetest gives tests a simulated table with an archive, and the
// command line to work on them.
package archivetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/tidemark-db/tidemark/internal/awsenv"
	"github.com/tidemark-db/tidemark/internal/capture"
	"github.com/tidemark-db/tidemark/internal/cli"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/sim"
	"github.com/tidemark-db/tidemark/internal/vault"
)

// Location is the archive's: the whole of its bucket, so its keys are the bucket's.
const Location = "s3://archive"

// World is one table and its archive. Its methods fail the test on any surprise.
type World struct {
	*sim.AWS
	Table  *sim.Table
	Bucket *sim.Bucket
	t      *testing.T
}

// New returns a world with an empty table named "orders", and no archive yet.
func New(t *testing.T, spec sim.TableSpec) *World {
	spec.Name = "orders"
	account := sim.New(sim.Options{Seed: 1})
	return &World{account, account.CreateTable(spec), account.Bucket("archive"), t}
}

// Order returns an item of a table with the default key.
func Order(id int, status string) string {
	return fmt.Sprintf(`{"id":{"S":"%d"},"status":{"S":%q}}`, id, status)
}

// Put writes the orders from one number up to, but not including, another.
func (w *World) Put(from, to int, status string) {
	for id := from; id < to; id++ {
		w.Table.Put(Order(id, status))
	}
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Outcome is how a command ended.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// Try runs a command line as the given caller, with nothing on stdin.
func (w *World) Try(ctx context.Context, cfg aws.Config, args ...string) Outcome {
	var stdout, stderr bytes.Buffer
	code := cli.App{Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr, Clock: w.Clock, AWS: &cfg}.Run(ctx, args)
	return Outcome{stdout.String(), stderr.String(), code}
}

// Run runs a command line that must exit with the given code.
func (w *World) Run(code int, args ...string) Outcome {
	w.t.Helper()
	o := w.Try(w.t.Context(), w.Config(), args...)
	if o.Code != code {
		w.t.Fatalf("%s exited %d, not %d:\n%s%.2000s", strings.Join(args, " "), o.Code, code, o.Stderr, o.Stdout)
	}
	return o
}

// JSON is Run with --json, and decodes what is printed.
func (w *World) JSON(code int, into any, args ...string) {
	w.t.Helper()
	w.Must(json.Unmarshal([]byte(w.Run(code, append(args, "--json")...).Stdout), into))
}

// Snapshot takes a snapshot or, with the flags for one, an extract, and returns
// its id once it can be a base.
func (w *World) Snapshot(flags ...string) string {
	w.t.Helper()
	var result struct{ ID string }
	w.JSON(0, &result, append([]string{"snapshot", "orders", Location, "--segments", "3"}, flags...)...)
	w.Clock.Advance(5 * time.Second)
	return result.ID
}

// Sync proves all changes so far, and returns a second that holds just those.
func (w *World) Sync() time.Time {
	w.t.Helper()
	now := w.Clock.Now().Truncate(time.Second)
	w.Run(0, "sync", "orders", Location, "--empty-pages", "1", "--on-gap", "resnapshot")
	w.Clock.Advance(time.Second)
	return now
}

// Env returns the surroundings of the stack's functions, as the given caller.
func (w *World) Env(cfg aws.Config) job.Env {
	w.t.Helper()
	settings := map[string]string{"TIDEMARK_TABLE": "orders", "TIDEMARK_ARCHIVE": Location}
	env, err := awsenv.FunctionEnv(w.t.Context(), cfg, func(name string) string { return settings[name] }, w.Clock, slog.New(slog.DiscardHandler))
	w.Must(err)
	return env
}

// Trigger maps the table's stream to the real handler.
func (w *World) Trigger(options sim.TriggerOptions) *sim.Trigger {
	handler := capture.NewTrigger(w.Env(w.Config()))
	return w.Table.Stream().Trigger(options, func(event []byte) ([]byte, error) {
		response, err := handler.Handle(w.t.Context(), event)
		if err != nil {
			return nil, err
		}
		return json.Marshal(response)
	})
}

// Open returns the archive and its present head.
func (w *World) Open() (*vault.Archive, *vault.Head) {
	w.t.Helper()
	a, err := vault.Open(w.t.Context(), w.Env(w.Config()).Archive)
	w.Must(err)
	head, err := a.Head(w.t.Context())
	w.Must(err)
	return a, head
}

// Same fails the test unless {"Item":...} lines are the items that the model gives.
func (w *World) Same(lines string, want []string) {
	w.t.Helper()
	var got []string
	for line := range strings.Lines(lines) {
		var wrapped struct{ Item json.RawMessage }
		w.Must(json.Unmarshal([]byte(line), &wrapped))
		got = append(got, sim.Canonical([]byte(wrapped.Item)))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		w.t.Fatalf("got %d items\n%.200s\nwant %d\n%.200s", len(got), got, len(want), want)
	}
}

// Restorable fails the test unless the export at a second equals the model.
func (w *World) Restorable(second time.Time) {
	w.t.Helper()
	w.Same(w.Run(0, "export", Location, "--at", second.Format(time.RFC3339)).Stdout, w.Table.At(second))
}
