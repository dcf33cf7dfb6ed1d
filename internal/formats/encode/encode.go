// Package encode writes items in the formats that other tools read.
//
// The line formats need nothing but the items. The tabular ones need a Layout. It
// comes from a Schema, or from a first pass in which every item is added to a Columns.
package encode

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// Format is an output format, by the name that users give it.
type Format string

// The formats.
const (
	DynamoDBJSON Format = "dynamodb-json"
	JSON         Format = "json"
	CSV          Format = "csv"
	Parquet      Format = "parquet"
)

// Names lists the formats, the default first.
func Names() []string {
	return []string{string(DynamoDBJSON), string(JSON), string(CSV), string(Parquet)}
}

// Check refuses a format that does not exist.
func (f Format) Check() error {
	if !slices.Contains(Names(), string(f)) {
		return fault.Usagef("there is no format %q; the formats are %s", f, strings.Join(Names(), ", "))
	}
	return nil
}

// Tabular reports whether the format needs a Layout.
func (f Format) Tabular() bool { return f == CSV || f == Parquet }

// Writer encodes items. Its output is whole only once Close has succeeded.
type Writer interface {
	// Write does not keep the item.
	Write(item.Item) error
	// Close leaves the underlying writer open.
	Close() error
}

const bufferSize = 256 << 10

// NewWriter returns a Writer to w. A tabular format needs a Layout; the others take nil.
func (f Format) NewWriter(w io.Writer, layout *Layout) Writer {
	switch f {
	case CSV:
		return newCSV(w, layout)
	case Parquet:
		return newParquet(w, layout)
	case JSON:
		return lines{bufio.NewWriterSize(w, bufferSize), item.Item.AppendPlain}
	default:
		return lines{bufio.NewWriterSize(w, bufferSize), appendWrapped}
	}
}

// lines writes one line for each item.
type lines struct {
	out    *bufio.Writer
	append func(it item.Item, dst []byte) ([]byte, error)
}

func (l lines) Write(it item.Item) error {
	// Room is made first, so that the line is built in the buffer and not copied to it.
	if l.out.Available() < len(it)+len(`{"Item":}`)+1 {
		if err := l.out.Flush(); err != nil {
			return err
		}
	}
	line, err := l.append(it, l.out.AvailableBuffer())
	if err == nil {
		_, err = l.out.Write(append(line, '\n'))
	}
	return err
}

func (l lines) Close() error { return l.out.Flush() }

func appendWrapped(it item.Item, dst []byte) ([]byte, error) {
	return append(append(append(dst, `{"Item":`...), it...), '}'), nil
}
