//go:build e2e

package e2e_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-db/tidemark/e2e/harness"
	"github.com/tidemark-db/tidemark/internal/base/clock"
	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/stack/client"
)

func TestWatcherShowsProgressJoinsARunningJobAndResumesAFailedOne(t *testing.T) {
	t.Parallel()
	ctx, table := t.Context(), world.NewTable(t, byID, withoutStream)
	table.Put(t, orders(0, 30, "new")...)
	deployed := world.Deploy(t, table.Parameters("MaxConcurrency", "1"))
	s, err := client.Find(ctx, world.Config, deployed.Name)
	harness.Must(t, err)
	start := func() client.Execution {
		execution, err := s.Start(ctx, time.Now(), "snapshot", "watched", json.RawMessage(`{"totalSegments":3}`))
		harness.Must(t, err)
		return execution
	}

	// Segment 1, which runs last, waits until the watcher has seen the other two and their items, and then fails.
	seen := make(chan struct{})
	see := sync.OnceFunc(func() { close(seen) })
	deployed.Intercept(func(call harness.Call) string {
		if !call.Is("dynamodb:Scan") || !bytes.Contains(call.Body, []byte(`"Segment":1`)) {
			return ""
		}
		select {
		case <-seen:
			return "ValidationException"
		case <-time.After(25 * time.Second):
			return "NoProgressWasShown" // before the call would be cut off as stalled, and retried
		}
	})
	first := start()
	if joined := start(); joined.ARN != first.ARN {
		t.Errorf("starting a running job again began %s", joined.ARN)
	}
	_, err = first.Wait(ctx, clock.System, func(p client.Progress) {
		if p.Phase.Units == 3 && p.Done == 2 && p.Items > 0 && p.Items < 30 {
			see()
		}
	})
	if !errors.Is(err, fault.Usage) || !strings.Contains(err.Error(), "ValidationException") {
		t.Fatalf("the job ended with %v", err)
	}

	deployed.Intercept(nil)
	output, err := start().Wait(ctx, clock.System, func(client.Progress) {})
	var result struct{ ID string }
	if harness.Must(t, err, json.Unmarshal(output, &result)); result.ID != "watched" {
		t.Errorf("the second execution ran another job: %s", output)
	}
}
