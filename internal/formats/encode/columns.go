package encode

import (
	"maps"
	"slices"

	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
	"github.com/tidemark-db/tidemark/internal/dynamo/expr"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// MaxColumns is how many attribute names a tabular export may have. Every row
// pays for every column, so a table that keeps data in its names is refused.
const MaxColumns = 4096

// Columns describes the attributes of a set of items, which decide a tabular file's
// columns if no [Schema] does. It can be stored as JSON, and those of several sets can be merged.
type Columns struct {
	Key     item.Schema        `json:"key"`
	Items   int64              `json:"items"`
	Columns map[string]*Column `json:"columns"`
}

// Column is what has been seen of one attribute.
type Column struct {
	Items int64          `json:"items"` // that have it, NULL or not
	Types []ddbjson.Type `json:"types"` // other than NULL
	Null  bool           `json:"null,omitempty"`

	// Of its numbers: the most digits before and after the point, and whether
	// any is not a 64-bit integer.
	Whole    int  `json:"whole,omitempty"`
	Scale    int  `json:"scale,omitempty"`
	NotInt64 bool `json:"not_int64,omitempty"`
}

// NewColumns returns the Columns of no items, which has only the key's attributes.
func NewColumns(key item.Schema) *Columns {
	s := &Columns{Key: key, Columns: map[string]*Column{}}
	for _, a := range s.keyAttributes() {
		s.Columns[a.Name] = &Column{}
	}
	return s
}

func (s *Columns) keyAttributes() []item.Attribute {
	return slices.DeleteFunc([]item.Attribute{s.Key.Partition, s.Key.Sort}, func(a item.Attribute) bool { return a.Name == "" })
}

// Add takes an item into account.
func (s *Columns) Add(it item.Item) error {
	s.Items++
	for a, err := range ddbjson.Attributes(it) {
		if err != nil {
			return err
		}
		seen := Column{Items: 1, Null: a.Type == ddbjson.NULL}
		if !seen.Null {
			seen.Types = []ddbjson.Type{a.Type}
		}
		if a.Type == ddbjson.N {
			n, err := a.Number()
			if err != nil {
				return ddbjson.InAttribute(a.Name, err)
			}
			seen.Whole, seen.Scale = digitsOf(n)
			seen.NotInt64 = !isInt64(n)
		}
		if err := s.mergeColumn(a.Name, &seen); err != nil {
			return err
		}
	}
	return nil
}

// Merge takes into account the items that other describes.
func (s *Columns) Merge(other *Columns) error {
	s.Items += other.Items
	for name, seen := range other.Columns {
		if err := s.mergeColumn([]byte(name), seen); err != nil {
			return err
		}
	}
	return nil
}

func (s *Columns) mergeColumn(name []byte, seen *Column) error {
	c := s.Columns[string(name)]
	if c == nil {
		if len(s.Columns) == MaxColumns {
			return fault.Usagef("the items have more than %d attribute names, too many for columns; use --format json", MaxColumns)
		}
		c = &Column{}
		s.Columns[string(name)] = c
	}
	for _, t := range seen.Types {
		if !slices.Contains(c.Types, t) {
			c.Types = append(c.Types, t)
		}
	}
	c.Items += seen.Items
	c.Null, c.NotInt64 = c.Null || seen.Null, c.NotInt64 || seen.NotInt64
	c.Whole, c.Scale = max(c.Whole, seen.Whole), max(c.Scale, seen.Scale)
	return nil
}

// plainestType returns the plainest type that holds every value of c exactly.
func (c *Column) plainestType() cellType {
	switch {
	case len(c.Types) != 1:
		return cellType{kind: typedJSONCell}
	case c.Types[0] == ddbjson.N && !c.NotInt64:
		return cellType{kind: int64Cell}
	case c.Types[0] == ddbjson.N && c.Whole+c.Scale <= ddbjson.MaxDigits:
		return cellType{decimalCell, ddbjson.MaxDigits, c.Scale}
	}
	return cellType{kind: kindOf(c.Types[0])}
}

// inOrder returns the columns of the key, and then the others by name.
func (s *Columns) inOrder() (columns []column) {
	isKey := map[string]bool{}
	add := func(name string, seen *Column) {
		columns = append(columns, column{name: name, path: expr.PathOf(name), cellType: seen.plainestType()})
	}
	for _, a := range s.keyAttributes() {
		seen := s.Columns[a.Name]
		if seen.Items == 0 {
			seen = &Column{Types: []ddbjson.Type{ddbjson.Type(a.Type)}}
		}
		add(a.Name, seen)
		isKey[a.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(s.Columns)) {
		if !isKey[name] {
			add(name, s.Columns[name])
		}
	}
	return columns
}

// Layout returns the columns in which a format keeps all that the items hold.
func (s *Columns) Layout(f Format) *Layout {
	columns := s.inOrder()
	for i := range columns {
		c, seen := &columns[i], s.Columns[columns[i].name]
		switch {
		case f == Parquet && seen.Null && seen.Items < s.Items:
			c.cellType = cellType{kind: typedJSONCell} // Parquet's one null cannot stand for both NULL and absent
		case f == CSV && len(seen.Types) == 1:
			c.cellType = cellType{kind: kindOf(seen.Types[0])} // CSV has one way to write a number
		case f == CSV && seen.Null && len(seen.Types) == 0:
			c.cellType = cellType{kind: jsonCell}
		}
	}
	return newLayout(columns, s.Key, false)
}

// Schema returns a first schema, which holds these items.
func (s *Columns) Schema() *Schema {
	var schema Schema
	for _, c := range s.inOrder() {
		schema.Columns = append(schema.Columns, Field{Name: c.name, Path: c.path.String(), Type: c.String()})
	}
	return &schema
}
