package item_test

import (
	"fmt"
	"log"

	"github.com/tidemark-db/tidemark/pkg/item"
)

func Example() {
	schema := item.Schema{Partition: item.Attribute{Name: "id", Type: "N"}}

	order, err := item.FromPlain([]byte(`{"total": 19.90, "id": 9007199254740993}`))
	if err != nil {
		log.Fatal(err)
	}
	key, err := schema.Key(order)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", key)
	fmt.Println(item.Equal(order, item.Item(`{"id":{"N":"9007199254740993"},"total":{"N":"19.9"}}`)))

	_, err = schema.Normalize(item.Item(`{"id":{"N":"1"},"tags":{"SS":[]}}`))
	fmt.Println(err)
	// Output:
	// {"id":{"N":"9007199254740993"}}
	// true
	// attribute "tags": DynamoDB does not store an empty set
}
