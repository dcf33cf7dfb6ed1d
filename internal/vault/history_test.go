package vault_test

import (
	"maps"
	"testing"
	"time"

	"github.com/tidemark-db/tidemark/internal/change"
	"github.com/tidemark-db/tidemark/internal/clitest"
	"github.com/tidemark-db/tidemark/internal/sim"
	"github.com/tidemark-db/tidemark/internal/vault"
	"github.com/tidemark-db/tidemark/pkg/lineage"
)

// age gives an archive a past in which a change was proven every hour. It
// drives the format directly, since a year of real audits would be slow.
func age(t *testing.T, w *clitest.World, days int) {
	t.Helper()
	archive, head := w.Open()
	record, err := change.Parse([]byte(`{"eventName":"REMOVE","dynamodb":{"Keys":{"id":{"S":"old"}},"SequenceNumber":"1"}}`))
	if err != nil {
		t.Fatal(err)
	}
	writer := vault.NewChangeWriter()
	if err := writer.Add(vault.ShardOrigin{ID: "old"}, record, w.Clock.Now()); err != nil {
		t.Fatal(err)
	}
	file, err := archive.WriteProven(t.Context(), writer, "old")
	for hour := 0; err == nil && hour < days*24; hour++ {
		w.Clock.Advance(time.Hour)
		file.Earliest, file.Latest = w.Clock.Now(), w.Clock.Now()
		head.Append(w.Clock.Now(), file)
		err = archive.Fold(t.Context(), head, w.Clock.Now())
	}
	for _, id := range head.Current().Ready() {
		head.Current().Advance(id, lineage.Position{Verified: w.Clock.Now()})
	}
	if err == nil {
		_, err = archive.Update(t.Context(), func(h *vault.Head) error { *h = *head; return nil })
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAYearOfHistoryCostsNoMoreRequestsThanADay(t *testing.T) {
	requests := func(days int) map[string]int {
		w := clitest.New(t, sim.BothImages, sim.Options{})
		w.Snapshot()
		age(t, w, days)
		w.Snapshot()
		w.Table.Put(`{"id":{"S":"new"}}`)
		w.Sync(0)

		w.ResetCounts()
		w.Run(0, "status", clitest.Archive)
		w.Run(0, "export", clitest.Archive, "--dry-run")
		w.Run(0, "export", clitest.Archive).Says("new")
		if head, _ := w.Bucket.Get(vault.HeadKey); len(head) > 256<<10 {
			t.Errorf("after %d days the head has %d bytes", days, len(head))
		}
		return w.Counts()
	}
	if day, year := requests(1), requests(365); !maps.Equal(day, year) {
		t.Errorf("a day takes %v, and a year %v", day, year)
	}
}
