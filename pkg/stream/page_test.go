package stream

import (
	"encoding/json"
	"testing"
)

const samplePage = `{"Records":[{"eventID":"1","eventName":"INSERT","dynamodb":{"ApproximateCreationDateTime":1.7723232E9,` +
	`"Keys":{"id":{"S":"a\"}"}},"SequenceNumber":"100"}}],"NextShardIterator":"a|\u0031"}`

func TestAPageThatIsCutShortIsNeverAShardsEnd(t *testing.T) {
	for n := range len(samplePage) {
		if _, _, err := parsePage([]byte(samplePage[:n])); err == nil {
			t.Errorf("accepted %s", samplePage[:n])
		}
	}
}

func FuzzPage(f *testing.F) {
	f.Add([]byte(samplePage))
	f.Add([]byte(`{ "NextShardIterator": null, "Records": [ ] }`))
	f.Fuzz(func(t *testing.T, body []byte) {
		records, next, err := parsePage(body)
		var want map[string]json.RawMessage
		var wantRecords []json.RawMessage
		var wantNext string
		if err != nil || json.Unmarshal(body, &want) != nil ||
			json.Unmarshal(want["Records"], &wantRecords) != nil || json.Unmarshal(want["NextShardIterator"], &wantNext) != nil {
			return
		}
		if (next == "") != (wantNext == "") && wantNext != "" || len(records) < len(wantRecords) {
			t.Fatalf("got %d records and %q, want %d and %q", len(records), next, len(wantRecords), wantNext)
		}
	})
}
