package source

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// header is what a CSV file's first row says about the rest.
type header struct {
	dialect
	columns []column
	// likeExport is set if the row is byte for byte as the export verb writes one.
	likeExport bool
}

type column struct{ name, kind string }

// maxAboveHeader is how many lines may precede the header: empty ones, titles, Excel's sep=;.
const maxAboveHeader = 100

// readHeader consumes the header and what is above it. It returns nil if the file is blank.
func readHeader(t *text, opts Options) (*header, error) {
	var notHeader error
	for range maxAboveHeader + 1 {
		d, cells, raw, err := widestRow(t, opts)
		switch {
		case err != nil:
			return nil, err
		case len(raw) == 0:
			return nil, notHeader
		case filled(cells) == 0:
			t.consume(len(raw))
			continue
		}
		missing := missingKey(cells, opts)
		if missing == nil && (notHeader == nil || filled(cells) > 1) {
			h, err := newHeader(d, cells, opts)
			if err != nil {
				return nil, &lineError{t.line, err}
			}
			h.likeExport = t.hasBOM && t.line == 1 && isExportHeader(cells, raw, opts)
			t.consume(len(raw))
			return h, nil
		}
		// Only a line with a single cell can be a title: one with more may be data.
		if filled(cells) > 1 {
			return nil, &lineError{t.line, missing}
		}
		if notHeader == nil {
			notHeader = &lineError{t.line, missing}
		}
		t.consume(len(raw))
	}
	return nil, cmp.Or(notHeader, atLine(1, "expected a CSV header, but the first %d lines are empty", maxAboveHeader))
}

// widestRow splits the next row at the delimiter that brings out the table's key,
// or failing that, the most cells.
func widestRow(t *text, opts Options) (best dialect, cells []cell, raw []byte, err error) {
	most := 0
	for _, delimiter := range []byte(",;\t|") {
		d := dialect{delimiter: delimiter, padded: true}
		cells, _, err := t.peekRow(d, nil)
		if err == nil && missingKey(cells, opts) == nil {
			best = d
			break
		}
		if best.delimiter == 0 || len(cells) > most {
			best, most = d, len(cells)
		}
	}
	if cells, raw, err = t.peekRow(best, nil); err != nil {
		return best, nil, nil, err
	}
	// Spaces in the rows are layout only if every delimiter of the header has one.
	best.padded = len(cells) > 1 && bytes.Count(raw, []byte{best.delimiter, ' '}) >= len(cells)-1
	return best, cells, raw, nil
}

func missingKey(cells []cell, opts Options) error {
	for _, key := range []string{opts.Key.Partition.Name, opts.Key.Sort.Name} {
		if key == "" || slices.ContainsFunc(cells, func(c cell) bool { return columnName(c, opts) == key }) {
			continue
		}
		for _, c := range cells {
			if name := columnName(c, opts); strings.EqualFold(strings.TrimSpace(name), key) {
				return fmt.Errorf("the CSV header has a column %q, but the table's key is spelled %q", name, key)
			}
		}
		return fmt.Errorf("expected a CSV header with a column %q, the table's key", key)
	}
	return nil
}

func columnName(c cell, opts Options) string {
	if opts.CSVUnescape {
		return strings.TrimPrefix(string(c.text), guard)
	}
	return string(c.text)
}

func newHeader(d dialect, cells []cell, opts Options) (*header, error) {
	h, named := &header{dialect: d}, map[string]bool{}
	for _, c := range cells {
		if err := checkEncoding(c.text); err != nil {
			return nil, err
		}
		name := columnName(c, opts)
		if named[name] && name != "" {
			return nil, fmt.Errorf("the header has two columns named %q", name)
		}
		named[name] = true
		h.columns = append(h.columns, column{name, cmp.Or(opts.keyType(name), strings.ToUpper(opts.CSVTypes[name]), "S")})
	}
	for _, name := range slices.Sorted(maps.Keys(opts.CSVTypes)) {
		if !named[name] {
			return nil, fmt.Errorf("a type is given for column %q, which the header does not have", name)
		}
	}
	return h, nil
}
