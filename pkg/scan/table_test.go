package scan_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// call is what a test sees of a request.
type call struct {
	Operation, Body               string
	Segment, TotalSegments, Limit int
	ExclusiveStartKey             struct{ ID struct{ N string } }
}

// table holds the items 0 to items-1, dealt out to the segments in turn. Each
// costs a read unit, and a page ends after 256 of them. It is reached without a
// network, so it works on synctest's clock.
type table struct {
	items   int
	latency time.Duration
	// override may answer a call in the table's place. A status of zero does not.
	override func(nth int, c call) (status int, body string)

	mu             sync.Mutex
	calls          []call
	underWay, most int
}

// client has the SDK's defaults.
func (t *table) client() *dynamodb.Client {
	return dynamodb.New(dynamodb.Options{
		Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1"), HTTPClient: t,
		Credentials: credentials.NewStaticCredentialsProvider("id", "secret", ""),
	})
}

func (t *table) Do(r *http.Request) (*http.Response, error) {
	request, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	c := call{Operation: strings.Split(r.Header.Get("X-Amz-Target"), ".")[1], Body: string(request)}
	if err := json.Unmarshal(request, &c); err != nil {
		return nil, err
	}
	status, body := http.StatusOK, `{"Table":{"ProvisionedThroughput":{"ReadCapacityUnits":400},
		"GlobalSecondaryIndexes":[{"IndexName":"global"}],"LocalSecondaryIndexes":[{"IndexName":"local"}]}}`
	if c.Operation != "DescribeTable" {
		nth := t.enter(c)
		defer t.leave()
		select {
		case <-time.After(t.latency):
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
		body = t.page(c)
		if t.override != nil {
			if s, b := t.override(nth, c); s != 0 {
				status, body = s, b
			}
		}
	}
	w := httptest.NewRecorder()
	w.WriteHeader(status)
	fmt.Fprint(w, body)
	return w.Result(), nil
}

func (t *table) enter(c call) (nth int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, c)
	t.underWay++
	t.most = max(t.most, t.underWay)
	return len(t.calls)
}

func (t *table) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.underWay--
}

func (t *table) page(c call) string {
	id, step, limit := c.Segment, max(1, c.TotalSegments), 256
	if after, err := strconv.Atoi(c.ExclusiveStartKey.ID.N); err == nil {
		id = after + step
	}
	if c.Limit > 0 {
		limit = min(limit, c.Limit)
	}
	var items []string
	for ; id < t.items && len(items) < limit; id += step {
		items = append(items, fmt.Sprintf(`{"id":{"N":"%d"}}`, id))
	}
	var cursor string
	if len(items) == limit {
		cursor = `,"LastEvaluatedKey":` + items[limit-1]
	}
	return fmt.Sprintf(`{"ConsumedCapacity":{"CapacityUnits":%d},"Count":%[1]d,"ScannedCount":%[1]d,"Items":[%s]%s}`,
		len(items), strings.Join(items, ","), cursor)
}
