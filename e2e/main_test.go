//go:build e2e

// Package e2e_test runs the built programs and the template end to end. See make e2e.
package e2e_test

import (
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/tidemark-db/tidemark/e2e/harness"
	"github.com/tidemark-db/tidemark/pkg/item"
)

var world *harness.World

func TestMain(m *testing.M) {
	var err error
	if world, err = harness.Start(".."); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	world.Close()
	os.Exit(code)
}

// byID is the key of a table of orders.
var byID = item.Schema{Partition: item.Attribute{Name: "id", Type: "S"}}

// orders returns the items numbered from to to-1, all with the given status.
func orders(from, to int, status string) (items []item.Item) {
	for n := from; n < to; n++ {
		items = append(items, fmt.Appendf(nil, `{"id":{"S":"order-%05d"},"status":{"S":%q},"total":{"N":"%d.5"}}`, n, status, n))
	}
	return items
}

func withoutStream(in *dynamodb.CreateTableInput) { in.StreamSpecification = nil }
