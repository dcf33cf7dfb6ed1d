//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-db/tidemark/e2e/harness"
	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/stack/jobfn"
	"github.com/tidemark-db/tidemark/internal/stack/states"
	"github.com/tidemark-db/tidemark/internal/testkit/machine"
)

// upgrade is a stack that goes back and forth between the first release and today's code.
// Its functions are the real programs. Its executions run on testkit/machine, which
// takes a fraction of moto's time.
type upgrade struct {
	*harness.Stack
	released string // the folder with the release's source
}

// execute runs an execution of the definition in a source folder. It calls before ahead of each function.
func (u upgrade) execute(t *testing.T, source, id, input string, before func()) *states.Failure {
	t.Helper()
	work := world.Store(t, "s3://"+u.Resources["WorkBucket"].Name)
	execution := machine.Read(t, source).Start(t, &jobfn.Runner{Work: work}, id, input)
	execution.Call = func(function string, event json.RawMessage) (json.RawMessage, *states.Failure) {
		before()
		answer, err := u.Invoke(t, function, event)
		if err == nil {
			return answer, nil
		}
		cause := strings.TrimPrefix(err.Error(), function+": ")
		var raised struct{ ErrorType string }
		harness.Must(t, json.Unmarshal([]byte(cause), &raised))
		return nil, &states.Failure{Error: raised.ErrorType, Cause: cause}
	}
	_, failure := execution.Run()
	return failure
}

// run takes a job to its end on the functions that the stack has now.
func (u upgrade) run(t *testing.T, source, input string) {
	t.Helper()
	if failure := u.execute(t, source, world.Name("run"), input, func() {}); failure != nil {
		t.Fatalf("%s failed: %s", input, failure.Message())
	}
}

// A trial is one run of a job: its input, and a check of what it has done.
type trial struct {
	input string
	check func(failure *states.Failure)
}

// afterEachCall has the released functions begin a job, and upgrades the stack after one call.
// It does so again with the upgrade a call later, until the release finishes the job by itself.
func (u upgrade) afterEachCall(t *testing.T, name string, prepare func(t *testing.T, id string) trial) {
	for released, upgraded := 1, true; upgraded; released++ {
		upgraded = false
		t.Run(fmt.Sprintf("%s/after=%d", name, released), func(t *testing.T) {
			u.Update(t, u.released)
			id, calls := world.Name("run"), 0
			trial := prepare(t, id)
			trial.check(u.execute(t, u.released, id, trial.input, func() {
				if calls == released {
					u.Update(t, world.Root)
					upgraded = true
				}
				calls++
			}))
			if released == 1 && !upgraded {
				t.Error("the job ended before any upgrade")
			}
		})
	}
}

// succeeds returns a trial whose job must succeed, and then pass a check.
func succeeds(t *testing.T, input string, check func()) trial {
	return trial{input, func(failure *states.Failure) {
		if failure != nil {
			t.Fatalf("%s failed: %s", input, failure.Message())
		}
		check()
	}}
}

func TestUpgradeFinishesTheJobsThatTheReleaseBegan(t *testing.T) {
	t.Parallel()
	released, files := t.TempDir(), world.NewBucket(t)
	harness.Output(t, command(t, released, "tar", "-xzf", filepath.Join(world.Root, "internal/testkit/compat/testdata/source-63d0812.tar.gz")))
	table := world.NewTable(t, byID)
	table.Put(t, orders(0, 30, "new")...)
	u := upgrade{world.DeployFrom(t, released, table.Parameters(
		"Keep", "35d", "WritableTableArns", harness.TableARN("*"), "ImportFrom", files+"/in/", "ExportTo", files+"/out/")), released}
	u.run(t, released, `{}`)
	covered := time.Now()
	table.Put(t, orders(20, 40, "paid")...)
	harness.Eventually(t, "a restorable second", func() bool {
		u.run(t, released, `{"job":"audit"}`)
		return strings.Contains(world.TryFrom(t, released, "export", u.Archive, "--dry-run", "--json").Stdout, `"at"`)
	})

	u.afterEachCall(t, "export", func(t *testing.T, id string) trial {
		out := "s3://" + files + "/out/" + id
		return succeeds(t, fmt.Sprintf(`{"job":"export","out":%q}`, out), func() { table.Holds(t, dataItems(t, out)) })
	})
	u.afterEachCall(t, "restore", func(t *testing.T, id string) trial {
		return succeeds(t, fmt.Sprintf(`{"job":"restore","table":%q}`, id), func() { world.Table(t, id).Holds(t, table.Items(t)) })
	})
	u.afterEachCall(t, "import", func(t *testing.T, _ string) trial {
		target, items := world.NewTable(t, byID, withoutStream), orders(0, 20, "imported")
		var lines []byte
		for _, it := range items {
			lines = fmt.Appendf(lines, "{\"Item\":%s}\n", it)
		}
		harness.Must(t, world.Store(t, "s3://"+files).Put(t.Context(), "in/orders.json", lines, store.Always))
		return succeeds(t, fmt.Sprintf(`{"job":"import","source":"s3://%s/in/orders.json","table":%q}`, files, target.Name), func() { target.Holds(t, items) })
	})
	u.afterEachCall(t, "sweep", func(t *testing.T, _ string) trial {
		before := table.Items(t)
		table.Put(t, fmt.Appendf(nil, `{"id":{"S":"session"},"expires":{"N":"%d"}}`, time.Now().Add(-time.Hour).Unix()))
		return succeeds(t, `{"job":"sweep","attribute":"expires"}`, func() { table.Holds(t, before) })
	})
	u.afterEachCall(t, "snapshot", func(t *testing.T, id string) trial {
		return succeeds(t, `{"totalSegments":2}`, func() { table.Holds(t, snapshotItems(t, u.Archive, id)) })
	})
	u.afterEachCall(t, "audit", func(t *testing.T, id string) trial {
		table.Put(t, orders(0, 1, id)...)
		return succeeds(t, `{"job":"audit"}`, func() {
			if n := strings.Count(world.Tidemark(t, "changes", u.Archive, "--where", "after.status = '"+id+"'"), "\n"); n != 1 {
				t.Errorf("the log holds the change %d times", n)
			}
		})
	})
	u.afterEachCall(t, "prune", func(t *testing.T, _ string) trial {
		return succeeds(t, `{"job":"prune","keep":"35d"}`, func() { world.Tidemark(t, "verify", u.Archive) })
	})

	// DynamoDB Local rounds a change's time down to the minute, and that minute must be covered.
	time.Sleep(time.Until(covered.Truncate(time.Minute).Add(time.Minute)))
	from := time.Now().UTC().Truncate(time.Minute)
	u.afterEachCall(t, "undo", func(t *testing.T, _ string) trial {
		table.Put(t, orders(5, 10, "bad deploy")...)
		to := time.Now().UTC()
		u.run(t, released, `{"job":"audit"}`)
		return succeeds(t, fmt.Sprintf(`{"job":"undo","from":%q,"to":%q}`, from.Format(time.RFC3339), to.Format(time.RFC3339)), func() {
			if strings.Contains(fmt.Sprintf("%s", table.Items(t)), "bad deploy") {
				t.Error("the undo left a bad write")
			}
		})
	})
}
