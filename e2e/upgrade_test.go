//go:build e2e

package e2e_test

import (
	"encoding/json"
	"flag"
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
	"github.com/tidemark-db/tidemark/pkg/item"
)

var stride = flag.Int("stride", 3, "how many function calls lie between the points at which a job's stack is upgraded")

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

const audit = `{"job":"audit"}`

// A trial is one run of a job: its input, and a check of what it has done.
type trial struct {
	input string
	check func(failure *states.Failure)
}

// partWay has the released functions begin a job, and upgrades the stack after one call.
// It does so again with the upgrade later, until the release finishes the job by itself.
func (u upgrade) partWay(t *testing.T, name string, prepare func(t *testing.T, id string) trial) {
	for released, upgraded := 1, true; upgraded; released += *stride {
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
		u.run(t, released, audit)
		return strings.Contains(world.TryFrom(t, released, "export", u.Archive, "--dry-run", "--json").Stdout, `"at"`)
	})

	u.partWay(t, "export", func(t *testing.T, id string) trial {
		out := "s3://" + files + "/out/" + id
		return succeeds(t, fmt.Sprintf(`{"job":"export","out":%q}`, out), func() { table.Holds(t, dataItems(t, out)) })
	})
	u.partWay(t, "restore", func(t *testing.T, id string) trial {
		return succeeds(t, fmt.Sprintf(`{"job":"restore","table":%q}`, id), func() { world.Table(t, id).Holds(t, table.Items(t)) })
	})
	u.partWay(t, "import", func(t *testing.T, _ string) trial {
		target, items := world.NewTable(t, byID, withoutStream), orders(0, 20, "imported")
		var lines []byte
		for _, it := range items {
			lines = fmt.Appendf(lines, "{\"Item\":%s}\n", it)
		}
		harness.Must(t, world.Store(t, "s3://"+files).Put(t.Context(), "in/orders.json", lines, store.Always))
		return succeeds(t, fmt.Sprintf(`{"job":"import","source":"s3://%s/in/orders.json","table":%q}`, files, target.Name), func() { target.Holds(t, items) })
	})
	u.partWay(t, "sweep", func(t *testing.T, _ string) trial {
		before := table.Items(t)
		table.Put(t, fmt.Appendf(nil, `{"id":{"S":"session"},"expires":{"N":"%d"}}`, time.Now().Add(-time.Hour).Unix()))
		return succeeds(t, `{"job":"sweep","attribute":"expires"}`, func() { table.Holds(t, before) })
	})
	u.partWay(t, "snapshot", func(t *testing.T, id string) trial {
		return succeeds(t, `{"totalSegments":2}`, func() { table.Holds(t, snapshotItems(t, u.Archive, id)) })
	})
	u.partWay(t, "audit", func(t *testing.T, id string) trial {
		table.Put(t, orders(0, 1, id)...)
		return succeeds(t, audit, func() {
			if n := strings.Count(world.Tidemark(t, "changes", u.Archive, "--where", "after.status = '"+id+"'"), "\n"); n != 1 {
				t.Errorf("the log holds the change %d times", n)
			}
		})
	})
	// The functions that began a prune lose the right to delete, so it takes a new execution.
	u.partWay(t, "prune", func(t *testing.T, id string) trial {
		return trial{`{"job":"prune","keep":"35d"}`, func(failure *states.Failure) {
			if failure != nil {
				if !strings.Contains(failure.Message(), "start an execution") {
					t.Errorf("the prune failed without the remedy: %s", failure.Message())
				}
				u.run(t, world.Root, fmt.Sprintf(`{"job":"prune","keep":"35d","jobId":%q}`, id))
			}
			world.Tidemark(t, "verify", u.Archive)
		}}
	})

	// DynamoDB Local rounds a change's time down to the minute, and that minute must be covered.
	time.Sleep(time.Until(covered.Truncate(time.Minute).Add(time.Minute)))
	from := time.Now().UTC().Truncate(time.Minute)
	u.partWay(t, "undo", func(t *testing.T, _ string) trial {
		table.Put(t, orders(5, 10, "bad deploy")...)
		to := time.Now().UTC()
		u.run(t, released, audit)
		return succeeds(t, fmt.Sprintf(`{"job":"undo","from":%q,"to":%q}`, from.Format(time.RFC3339), to.Format(time.RFC3339)), func() {
			if strings.Contains(fmt.Sprintf("%s", table.Items(t)), "bad deploy") {
				t.Error("the undo left a bad write")
			}
		})
	})

	t.Run("versions", u.tellsItsVersion)
	t.Run("release reads", func(t *testing.T) { u.staysReadableUntilAnErasure(t, table) })
}

func (u upgrade) tellsItsVersion(t *testing.T) {
	u.Update(t, u.released)
	if out := world.Try(t, "status", "--stack", u.Name); out.Code != 0 || !strings.Contains(out.Stderr, "runs the first release") {
		t.Errorf("status of the released stack gave %+v", out)
	}
	u.Update(t, world.Root)
	if out := world.Try(t, "status", "--stack", u.Name); out.Code != 0 || out.Stderr != "" {
		t.Errorf("status of the upgraded stack gave %+v", out)
	}
	if want := `"version":"` + u.Outputs["Version"]; !strings.Contains(u.Logs(), want) {
		t.Errorf("no function has logged %s", want)
	}
}

// staysReadableUntilAnErasure holds docs/how-to/upgrade.md to the released command line.
func (u upgrade) staysReadableUntilAnErasure(t *testing.T, table *harness.Table) {
	table.Delete(t, item.Item(`{"id":{"S":"order-00001"}}`))
	harness.Eventually(t, "the deletion to be proven", func() bool {
		u.run(t, world.Root, audit)
		return !strings.Contains(world.Tidemark(t, "export", u.Archive), "order-00001")
	})
	if out := world.Tidemark(t, "compact", u.Archive, "--json"); !strings.Contains(out, `"compacted"`) {
		t.Fatalf("compact gave %s", out)
	}
	table.Holds(t, harness.ParseItems(t, world.TryFrom(t, u.released, "export", u.Archive).Stdout))

	world.Tidemark(t, "forget", u.Archive, "--partition", "order-00001", "--yes")
	if out := world.TryFrom(t, u.released, "export", u.Archive); out.Code != 2 || out.Stdout != "" || !strings.Contains(out.Stderr, "upgrade") {
		t.Errorf("after an erasure the release's export gave %+v", out)
	}
}
