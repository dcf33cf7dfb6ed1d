package cli_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-db/tidemark/internal/cli"
	"github.com/tidemark-db/tidemark/internal/jobs/sweep"
	"github.com/tidemark-db/tidemark/internal/sim"
)

// expiring is an account whose tables each hold an expired item, one that
// expires in a minute, and one with its time in milliseconds.
type expiring struct {
	*sim.AWS
	t        *testing.T
	journals string
}

func newExpiring(t *testing.T) expiring {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	w := expiring{sim.New(sim.Options{}), t, filepath.Join(state, "tidemark", "journals", "*")}
	now := w.Clock.Now().Unix()
	for name, ttl := range map[string]string{"carts": "ends", "sessions": "ends", "orders": ""} {
		table := w.CreateTable(sim.TableSpec{Name: name, TTL: ttl})
		for id, ends := range []int64{now - 1, now + 60, now * 1000} {
			table.Put(fmt.Sprintf(`{"id":{"S":"%d"},"ends":{"N":"%d"}}`, id, ends))
		}
	}
	return w
}

func (w expiring) run(wantCode int, line string, hooks ...sim.Hook) (stdout, stderr string) {
	w.t.Helper()
	var out, errs strings.Builder
	client := w.Client(hooks...)
	app := cli.App{Stdin: strings.NewReader("n\n"), Stdout: &out, Stderr: &errs, Clock: w.Clock, AWS: new(client.Config())}
	if code := app.Run(client.Context(w.t.Context()), strings.Fields(line)); code != wantCode && !client.Crashed() {
		w.t.Fatalf("%s exited %d:\n%s%s", line, code, &out, &errs)
	}
	return out.String(), errs.String()
}

// wantLeft checks how many items carts, sessions and orders have, and how many journals there are.
func (w expiring) wantLeft(want ...int) {
	w.t.Helper()
	journals, err := filepath.Glob(w.journals)
	got := []int{len(w.Table("carts").Items()), len(w.Table("sessions").Items()), len(w.Table("orders").Items()), len(journals)}
	if err != nil || !slices.Equal(got, want) {
		w.t.Fatalf("got %v, want %v (%v)", got, want, err)
	}
}

func TestSweepAllAndRollBack(t *testing.T) {
	w := newExpiring(t)
	out, _ := w.run(0, "sweep --all --yes --json")
	var r sweep.Result
	if err := json.Unmarshal([]byte(out), &r); err != nil || len(r.Tables) != 2 || r.Tables[1].Deleted != 1 {
		t.Fatalf("%v: %s", err, out)
	}
	w.wantLeft(2, 2, 3, 1)

	w.run(0, "sweep --all --yes")
	w.wantLeft(2, 2, 3, 1) // nothing to delete, so no second journal
	w.run(2, "sweep carts --yes --journal "+r.Journal)

	w.run(0, "rollback --yes "+r.Journal)
	w.wantLeft(3, 3, 3, 1)
}

func TestSweepChangesNothingUnlessTold(t *testing.T) {
	w := newExpiring(t)
	for line, want := range map[string]string{
		"sweep carts":                         "not confirmed",
		"sweep --yes":                         "expected TABLE... or --all",
		"sweep carts --all --yes":             "--all goes with neither",
		"sweep --all --attribute ends --yes":  "attribute",
		"sweep carts --attribute= --yes":      "--attribute needs a name",
		"sweep carts orders --yes":            "table orders has TTL turned off",
		"sweep carts absent --yes":            "does not exist",
		"sweep carts --time-limit soon --yes": "soon",
	} {
		if _, stderr := w.run(2, line); !strings.Contains(stderr, want) {
			t.Errorf("%s said %s", line, stderr)
		}
	}
	out, _ := w.run(0, "sweep orders --attribute ends --dry-run")
	for _, want := range []string{"orders: 3 scanned, 1 expired\n", "1 in milliseconds", "cost"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
	w.wantLeft(3, 3, 3, 0)
}

func TestTheSameCommandResumesASweep(t *testing.T) {
	w := newExpiring(t)
	w.run(1, "sweep carts --yes", sim.Hook{Before: sim.Nth(1, sim.IsOp("DeleteItem"), sim.Crash.Inject)})
	w.Clock.Advance(time.Hour)

	w.run(0, "sweep sessions --yes")
	w.wantLeft(3, 1, 3, 2)
	if _, stderr := w.run(0, "sweep carts --yes"); !strings.Contains(stderr, "resuming") {
		t.Errorf("it said %s", stderr)
	}
	w.wantLeft(2, 1, 3, 2) // by the first run's time
	w.run(0, "sweep carts --yes")
	w.wantLeft(1, 1, 3, 3)
}
