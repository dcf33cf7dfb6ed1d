package encode

import (
	"bytes"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
	"github.com/tidemark-db/tidemark/pkg/item"
)

const (
	// rowGroupSize is how many bytes of items make a row group, which is held in memory.
	rowGroupSize = 64 << 20
	// pageBudget is shared by the columns' page buffers.
	pageBudget = 16 << 20

	decimalBytes = 16
)

// parquetColumn is a column's type, and how a value becomes one of that type.
type parquetColumn struct {
	node    parquet.Node
	convert converter
}

// A converter may build its result in scratch, and returns the grown scratch.
type converter func(v ddbjson.Value, scratch []byte) (parquet.Value, []byte, error)

func parquetColumnOf(t cellType) parquetColumn {
	switch t.kind {
	case int64Cell:
		return parquetColumn{parquet.Int(64), toInt64}
	case decimalCell:
		return parquetColumn{parquet.Decimal(t.scale, t.precision, parquet.FixedLenByteArrayType(decimalBytes)), toDecimal(t.scale)}
	case stringCell, numberCell:
		return parquetColumn{parquet.String(), bytesOf(ddbjson.Value.AppendScalar)}
	case binaryCell:
		return parquetColumn{parquet.Leaf(parquet.ByteArrayType), bytesOf(ddbjson.Value.AppendScalar)}
	case booleanCell:
		return parquetColumn{parquet.Leaf(parquet.BooleanType), toBoolean}
	case jsonCell:
		return parquetColumn{parquet.JSON(), bytesOf(ddbjson.Value.AppendPlain)}
	default:
		return parquetColumn{parquet.JSON(), bytesOf(func(v ddbjson.Value, dst []byte) ([]byte, error) { return v.Append(dst), nil })}
	}
}

func bytesOf(appendValue func(ddbjson.Value, []byte) ([]byte, error)) converter {
	return func(v ddbjson.Value, scratch []byte) (parquet.Value, []byte, error) {
		scratch, err := appendValue(v, scratch)
		return parquet.ByteArrayValue(scratch), scratch, err
	}
}

func toBoolean(v ddbjson.Value, scratch []byte) (parquet.Value, []byte, error) {
	return parquet.BooleanValue(bytes.Equal(v.JSON, []byte("true"))), scratch, nil
}

func toInt64(v ddbjson.Value, scratch []byte) (parquet.Value, []byte, error) {
	scratch, err := v.AppendScalar(scratch)
	if err != nil {
		return parquet.Value{}, scratch, err
	}
	i, err := strconv.ParseInt(string(scratch), 10, 64)
	return parquet.Int64Value(i), scratch, err
}

// toDecimal converts to a big-endian two's complement count of the smallest unit.
func toDecimal(scale int) converter {
	var units big.Int
	modulus := new(big.Int).Lsh(big.NewInt(1), 8*decimalBytes)
	return func(v ddbjson.Value, scratch []byte) (parquet.Value, []byte, error) {
		n, err := v.Number()
		if err != nil {
			return parquet.Value{}, scratch, err
		}
		zeros := n.Point + scale - len(n.Digits())
		units.SetString("0"+n.Digits()+strings.Repeat("0", zeros), 10)
		if n.Negative {
			units.Sub(modulus, &units)
		}
		scratch = units.FillBytes(slices.Grow(scratch, decimalBytes)[:decimalBytes])
		return parquet.FixedLenByteArrayValue(scratch), scratch, nil
	}
}

type parquetWriter struct {
	*Layout
	out        *parquet.GenericWriter[any]
	converters []converter
	scratch    [][]byte
	rows       [1]parquet.Row
	pending    int // bytes in the open row group
}

func newParquet(w io.Writer, layout *Layout) Writer {
	p := &parquetWriter{Layout: layout}
	group, index := parquet.Group{}, map[string]int{}
	for i, c := range p.columns {
		column := parquetColumnOf(c.cellType)
		p.converters = append(p.converters, column.convert)
		group[c.name], index[c.name] = parquet.Optional(column.node), i
	}
	fields := group.Fields()
	slices.SortFunc(fields, func(a, b parquet.Field) int { return index[a.Name()] - index[b.Name()] })

	p.scratch, p.rows[0] = make([][]byte, len(fields)), make(parquet.Row, len(fields))
	p.out = parquet.NewGenericWriter[any](w, parquet.NewSchema("item", orderedGroup{group, fields}),
		parquet.Compression(&parquet.Snappy),
		parquet.PageBufferSize(min(parquet.DefaultPageBufferSize, pageBudget/len(fields))))
	return p
}

// orderedGroup is a Group whose fields are not sorted by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (p *parquetWriter) Write(it item.Item) error {
	row, err := p.row(it)
	if err != nil {
		return err
	}
	for i, v := range row {
		cell, defined := parquet.NullValue(), 0
		if v.Type != "" && (v.Type != ddbjson.NULL || p.columns[i].kind == typedJSONCell) {
			if cell, p.scratch[i], err = p.converters[i](v, p.scratch[i][:0]); err != nil {
				return ddbjson.InAttribute(p.columns[i].name, err)
			}
			defined = 1
		}
		p.rows[0][i] = cell.Level(0, defined, i)
	}
	if _, err := p.out.WriteRows(p.rows[:]); err != nil {
		return err
	}
	p.pending += len(it) + len(row)
	if p.pending < rowGroupSize {
		return nil
	}
	p.pending = 0
	return p.out.Flush()
}

func (p *parquetWriter) Close() error { return p.out.Close() }
