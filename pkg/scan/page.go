package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// Totals are what one page, or all pages so far, came to.
type Totals struct {
	Count            int64   `json:"count"`             // items returned
	ScannedCount     int64   `json:"scanned_count"`     // items evaluated, before the filter
	ConsumedCapacity float64 `json:"consumed_capacity"` // read units, as DynamoDB reported them
}

// Add returns the sum of t and u.
func (t Totals) Add(u Totals) Totals {
	return Totals{t.Count + u.Count, t.ScannedCount + u.ScannedCount, t.ConsumedCapacity + u.ConsumedCapacity}
}

// Page is the answer to one call. It can have no items and still not be the last.
type Page struct {
	Totals
	Segment int
	// Items are each on one line. item.Item.Unmarshal stores one in a struct.
	Items []item.Item
	// LastEvaluatedKey is empty on a segment's last page, and only there.
	LastEvaluatedKey item.Item

	body  *bytes.Buffer
	spare *sync.Pool
}

// Release lets a later page reuse the memory of p's Items, which must not be
// touched afterwards. It is optional, and saves a few percent of CPU time.
func (p *Page) Release() {
	if p.spare != nil {
		p.spare.Put(&Page{Items: p.Items[:0], body: p.body, spare: p.spare})
		p.Items, p.body, p.spare = nil, nil, nil
	}
}

func (s *Scanner) newPage(segment int) *Page {
	page, ok := s.spare.Get().(*Page)
	if !ok {
		page = &Page{body: new(bytes.Buffer), spare: &s.spare}
	}
	page.Segment = segment
	return page
}

// parse fills in p from its body, in one pass.
func (p *Page) parse() error {
	body, err := ddbjson.OneLine(p.body.Bytes())
	if err != nil {
		return err
	}
	var count *int64
	for m, err := range ddbjson.Split(body, "Items", &p.Items) {
		switch {
		case err != nil, string(m.JSON) == "null":
		case string(m.Name) == "Items" && m.JSON[0] != '[':
			err = errors.New("its Items are not a list")
		case string(m.Name) == "Count":
			err = json.Unmarshal(m.JSON, &count)
		case string(m.Name) == "ScannedCount":
			err = json.Unmarshal(m.JSON, &p.ScannedCount)
		case string(m.Name) == "ConsumedCapacity":
			err = json.Unmarshal(m.JSON, &struct{ CapacityUnits *float64 }{&p.ConsumedCapacity})
		case string(m.Name) == "LastEvaluatedKey":
			p.LastEvaluatedKey, err = cursorOf(m.JSON)
		}
		if err != nil {
			return err
		}
	}
	for i, it := range p.Items {
		if it[0] != '{' {
			return fmt.Errorf("its item %d is not an object", i+1)
		}
	}
	p.Count = int64(len(p.Items))
	if count != nil && *count != p.Count {
		return fmt.Errorf("it has %d items but a Count of %d", p.Count, *count)
	}
	return nil
}

// cursorOf returns a copy of a LastEvaluatedKey, or nil if it has no attributes.
func cursorOf(key []byte) (item.Item, error) {
	for range ddbjson.Members(key) {
		return bytes.Clone(key), checkCursor(key)
	}
	return nil, nil
}

// checkCursor refuses what cannot be the key of any table or index.
func checkCursor(key []byte) error {
	if _, err := ddbjson.Normalize(nil, key); err != nil {
		return fmt.Errorf("malformed cursor: %w", err)
	}
	err := errors.New("malformed cursor: it has no attributes")
	for a := range ddbjson.Attributes(key) { // no error is left to find
		if a.Type != ddbjson.S && a.Type != ddbjson.N && a.Type != ddbjson.B {
			return fmt.Errorf("malformed cursor: attribute %q is of type %s, which no key has", a.Name, a.Type)
		}
		err = nil
	}
	return err
}
