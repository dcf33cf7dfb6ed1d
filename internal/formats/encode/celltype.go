package encode

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
)

// cellKind is the type of a column, as a schema names it.
type cellKind string

const (
	stringCell    cellKind = "string"
	int64Cell     cellKind = "int64"
	decimalCell   cellKind = "decimal"
	numberCell    cellKind = "number" // any number, as text
	booleanCell   cellKind = "boolean"
	binaryCell    cellKind = "binary"
	jsonCell      cellKind = "json"          // any value, as plain JSON
	typedJSONCell cellKind = "dynamodb-json" // any value, with its type
)

// cellType is a cellKind with, for a decimal, its digits in all and after the point.
type cellType struct {
	kind             cellKind
	precision, scale int
}

var decimalType = regexp.MustCompile(`^decimal\((\d{1,2}),(\d{1,2})\)$`)

func parseCellType(text string) (t cellType, _ error) {
	plain := []cellKind{stringCell, int64Cell, numberCell, booleanCell, binaryCell, jsonCell, typedJSONCell}
	name := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if slices.Contains(plain, cellKind(name)) {
		return cellType{kind: cellKind(name)}, nil
	}
	match := decimalType.FindStringSubmatch(name)
	if match == nil {
		return t, fmt.Errorf("there is no type %q; the types are string, int64, decimal(DIGITS,SCALE), number, boolean, binary, json and dynamodb-json", text)
	}
	t.kind = decimalCell
	t.precision, _ = strconv.Atoi(match[1])
	t.scale, _ = strconv.Atoi(match[2])
	if t.precision < 1 || t.precision > ddbjson.MaxDigits || t.scale > t.precision {
		return t, fmt.Errorf("a decimal has from 1 to %d digits, and its scale is no more than that", ddbjson.MaxDigits)
	}
	return t, nil
}

func (t cellType) String() string {
	if t.kind == decimalCell {
		return fmt.Sprintf("%s(%d,%d)", t.kind, t.precision, t.scale)
	}
	return string(t.kind)
}

// holds reports whether a cell can hold a value exactly. Every cell can hold NULL.
func (t cellType) holds(v ddbjson.Value) bool {
	switch {
	case v.Type == ddbjson.NULL || t.kind == jsonCell || t.kind == typedJSONCell:
		return true
	case t.kind == int64Cell || t.kind == decimalCell:
		n, err := v.Number()
		return v.Type == ddbjson.N && err == nil && t.holdsNumber(n)
	}
	return t.kind == kindOf(v.Type)
}

func (t cellType) holdsNumber(n ddbjson.Number) bool {
	if t.kind == int64Cell {
		return isInt64(n)
	}
	whole, scale := digitsOf(n)
	return scale <= t.scale && whole <= t.precision-t.scale
}

// kindOf returns the kind of cell that holds every value of a type.
func kindOf(t ddbjson.Type) cellKind {
	switch t {
	case ddbjson.S:
		return stringCell
	case ddbjson.N:
		return numberCell
	case ddbjson.B:
		return binaryCell
	case ddbjson.BOOL:
		return booleanCell
	default:
		return jsonCell
	}
}

// digitsOf returns how many digits a number has before and after its point.
func digitsOf(n ddbjson.Number) (whole, scale int) {
	return max(n.Point, 0), max(len(n.Digits())-n.Point, 0)
}

func isInt64(n ddbjson.Number) bool {
	whole, scale := digitsOf(n)
	return scale == 0 && (whole <= 18 || n.Compare(ddbjson.Int(math.MinInt64)) >= 0 && n.Compare(ddbjson.Int(math.MaxInt64)) <= 0)
}
