package encode

import (
	"bufio"
	"bytes"
	"io"
	"regexp"

	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// spreadsheetDigits is how many significant digits a spreadsheet keeps.
const spreadsheetDigits = 15

// csvWriter does its own quoting. encoding/csv changes the line breaks inside a
// cell when rows end in CRLF, and cannot tell empty text from an empty cell.
type csvWriter struct {
	lines
	*Layout
	scratch []byte
}

func newCSV(w io.Writer, layout *Layout) Writer {
	c := &csvWriter{Layout: layout}
	c.lines = lines{bufio.NewWriterSize(w, bufferSize), c.appendRow}
	header := []byte("\ufeff") // without it, Excel does not take the file for UTF-8
	for _, column := range c.columns {
		header = append(appendText(header, []byte(column.name)), ',')
	}
	_, _ = c.out.Write(append(header[:len(header)-1], "\r\n"...)) // an error stays until Close
	return c
}

func (c *csvWriter) appendRow(it item.Item, dst []byte) ([]byte, error) {
	row, err := c.row(it)
	if err != nil {
		return nil, err
	}
	for i, v := range row {
		if dst, err = c.appendCell(dst, v, c.columns[i].kind); err != nil {
			return nil, ddbjson.InAttribute(c.columns[i].name, err)
		}
		dst = append(dst, ',')
	}
	return append(dst[:len(dst)-1], '\r'), nil
}

func (c *csvWriter) appendCell(dst []byte, v ddbjson.Value, kind cellKind) (_ []byte, err error) {
	switch {
	case v.Type == "":
		return dst, nil
	case kind == typedJSONCell:
		c.scratch = v.Append(c.scratch[:0])
		return appendQuoted(dst, "", c.scratch), nil
	case v.Type == ddbjson.BOOL || v.Type == ddbjson.NULL:
		return v.AppendPlain(dst)
	case kind == jsonCell:
		c.scratch, err = v.AppendPlain(c.scratch[:0])
		return appendQuoted(dst, "", c.scratch), err
	case v.Type == ddbjson.B:
		text, err := v.Text()
		if len(text) == 0 || notText.Match(text) {
			return appendText(dst, text), err
		}
		return append(dst, text...), err // unquoted, so that import can tell it from a string
	case v.Type == ddbjson.S:
		text, err := v.Text()
		return appendText(dst, text), err
	default:
		n, err := v.Number()
		// A column that a schema calls a number of some size is for a loader, which the guard would stop.
		if kind == numberCell && len(n.Digits()) > spreadsheetDigits {
			dst = append(dst, '\'')
		}
		return n.Append(dst), err
	}
}

// notText matches what a spreadsheet would run or convert, what this format
// writes for other types, and what begins with an apostrophe.
var notText = regexp.MustCompile(`(?i)^(?:['\t\r\n]|[\s\p{Z}]*(?:` +
	`[-+=@－＋＝＠]` + // a formula
	`|(?:true|false|null|#n/a|#[a-z/0]+[!?])\s*$` +
	`|(?:` + month + `|` + punctuation + `)*\pN(?:` + month + `|` + punctuation + `|\pN|[et]|[ap]m?)*$` + // a number, a date or a time
	`))`)

const (
	month = `jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?` +
		`|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?`
	punctuation = `[-+.,:/%()'\s\p{Z}\p{Sc}]`
)

// appendText appends a cell that a spreadsheet keeps as text. Taking one
// apostrophe off the front of any cell that has one gives the text back.
func appendText(dst, text []byte) []byte {
	if notText.Match(text) {
		return appendQuoted(dst, "'", text)
	}
	return appendQuoted(dst, "", text)
}

func appendQuoted(dst []byte, guard string, text []byte) []byte {
	dst = append(append(dst, '"'), guard...)
	for {
		before, after, found := bytes.Cut(text, []byte{'"'})
		dst = append(append(dst, before...), '"')
		if !found {
			return dst
		}
		dst, text = append(dst, '"'), after
	}
}
