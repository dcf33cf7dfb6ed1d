package source

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/tidemark-db/tidemark/internal/ddbjson"
)

// guard is what the export verb puts before text that a spreadsheet would convert.
const guard = "'"

const asItStands = "give --format csv to take every cell as it stands"

var (
	errOwnExport = errors.New("this looks like a CSV file from `tidemark export`, which does not keep every type, so importing it would change items; " +
		"import a dynamodb-json export, use --csv-unescape with --csv-types, or " + asItStands)
	errTotal     = errors.New("the row looks like a spreadsheet's total and not an item; remove it, or " + asItStands)
	errThousands = errors.New("in a file with semicolons, a point before three digits may separate thousands; remove it, or if it is a decimal point, " + asItStands)
	errRounded   = errors.New("the key looks like a long number that a spreadsheet has rounded to the form 1.23457E+11; save the column as text, or " + asItStands)

	totalLabel = regexp.MustCompile(`^(Total|TOTAL|(?i:grand total|sub-?total))s?:?$`)
	thousands  = regexp.MustCompile(`^ *-?[1-9]\d{0,2}\.\d{3} *$`)
	rounded    = regexp.MustCompile(`^\d[.,]\d{1,5}E\+[1-9]\d$`)
)

// doubt refuses a row that can be read, but probably does not mean what it says.
// Naming the format turns it off.
func (r *rowReader) doubt(cells []cell) error {
	if r.opts.Format == CSV || r.opts.CSVUnescape {
		return nil
	}
	if isTotal(cells) {
		return errTotal
	}
	for i, c := range cells[:min(len(cells), len(r.columns))] {
		switch column := r.columns[i]; {
		case r.likeExport && isExportCell(c, column.kind):
			return errOwnExport
		case r.delimiter == ';' && column.kind == "N" && thousands.Match(c.text):
			return ddbjson.InAttribute(column.name, errThousands)
		case (column.name == r.opts.Key.Partition.Name || column.name == r.opts.Key.Sort.Name) && rounded.Match(c.text):
			return ddbjson.InAttribute(column.name, errRounded)
		}
	}
	return nil
}

// isTotal looks for a label with nothing but numbers after it.
func isTotal(cells []cell) bool {
	return totalLabel.Match(cells[0].text) && filled(cells) > 1 && !slices.ContainsFunc(cells[1:], func(c cell) bool {
		return len(bytes.Trim(c.text, "0123456789+-.,% ")) > 0
	})
}

// isExportHeader looks for quoted names, sorted after the key's, and a CRLF.
func isExportHeader(cells []cell, raw []byte, opts Options) bool {
	opts.CSVUnescape = true
	var names []string
	for _, c := range cells {
		if !c.quoted {
			return false
		}
		names = append(names, columnName(c, opts))
	}
	// The source table's key, of one attribute or two, need not be this table's.
	return bytes.HasSuffix(raw, []byte("\"\r\n")) && slices.IsSorted(names[min(2, len(names)):])
}

// isExportCell reports whether the export verb writes a cell like this one for
// something other than the cell's own text.
func isExportCell(c cell, kind string) bool {
	if len(c.text) == 0 {
		return c.quoted // empty text, where other files mean no value
	}
	return bytes.HasPrefix(c.text, []byte(guard)) || kind == "S" && (!c.quoted || c.text[0] == '{' || c.text[0] == '[')
}
