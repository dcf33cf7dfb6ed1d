package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
)

// This file reads what the DynamoDB console downloads. It writes a map as
// {"w":{"N":"3"}}, a list as [{"S":"red"}] and a set as {"a","b"}. The older console
// put each column's type in its heading, and today's does not say.

var typedHeading = regexp.MustCompile(`(?s)^(.+) \((S|N|B|BOOL|NULL|M|L|SS|NS|BS)\) *$`)

// splitTypes parts headings such as "qty (N)" into names and types. It does so only if
// the table's key has such a heading, since elsewhere "force (N)" is just a name.
func splitTypes(headings []string, opts Options) (names, kinds []string) {
	names, kinds = make([]string, len(headings)), make([]string, len(headings))
	keyIsTyped := false
	for i, heading := range headings {
		if SpelledAlike(heading, opts.Key.Partition.Name) {
			return headings, make([]string, len(headings))
		}
		names[i] = heading
		if m := typedHeading.FindStringSubmatch(heading); m != nil {
			names[i], kinds[i] = m[1], m[2]
			keyIsTyped = keyIsTyped || SpelledAlike(m[1], opts.Key.Partition.Name)
		}
	}
	if !keyIsTyped {
		clear(kinds)
		return headings, kinds
	}
	return names, kinds
}

// consoleValue reads the cell of a map or a list whose members have DynamoDB's types.
func consoleValue(text []byte, t ddbjson.Type) (ddbjson.Value, error) {
	v := ddbjson.Value{Type: t, JSON: bytes.TrimSpace(text)}
	// One whole value, or a cell such as {}},"x":{"S":"y" would add an attribute.
	if ddbjson.ValueLen(v.JSON) != len(v.JSON) {
		return v, fmt.Errorf("expected one JSON value of type %s", t)
	}
	if _, err := ddbjson.Normalize(nil, ddbjson.Object(nil, ddbjson.Attribute{Name: []byte(t), Value: v})); err != nil {
		return v, fmt.Errorf("a cell of type %s holds DynamoDB JSON, as the console writes it, and type JSON is for plain JSON: %w", t, err)
	}
	return v, nil
}

// setAsArray turns the console's {"a","b"} into ["a","b"].
func setAsArray(text []byte) []byte {
	text = bytes.TrimSpace(text)
	if len(text) < 2 || text[0] != '{' || text[len(text)-1] != '}' {
		return text
	}
	return fmt.Appendf(nil, "[%s]", text[1:len(text)-1])
}

// mixed is the guess for a column whose cells no one type fits.
const mixed = "mixed"

// guess is what the cells of a column of text or JSON have looked like so far.
type guess struct {
	kind    string // M, L, SS, NS or mixed
	certain bool   // a cell was more than {} or [], and of one of those types
}

// see takes a cell that is not empty.
func (g *guess) see(text []byte) {
	if string(text) == "null" {
		return
	}
	kind := consoleType(text)
	g.certain = g.certain || kind != mixed && len(bytes.Trim(text, "{[ ]}")) > 0
	if cmp.Or(g.kind, kind) != kind {
		kind = mixed
	}
	g.kind = kind
}

func consoleType(text []byte) string {
	if text[0] != '{' && text[0] != '[' {
		return mixed
	}
	t := ddbjson.M
	if text[0] == '[' {
		t = ddbjson.L
	}
	if _, err := consoleValue(text, t); err == nil {
		return string(t)
	}
	if members, err := ddbjson.ValueFromPlain(setAsArray(text)); err == nil && t == ddbjson.M {
		for _, set := range []ddbjson.Type{ddbjson.SS, ddbjson.NS} {
			if _, err := asSet(members, set); err == nil {
				return string(set)
			}
		}
	}
	return mixed
}

// warnOfConsole names the columns that were not read as the console meant them.
func (r *rowReader) warnOfConsole() {
	var types, others []string
	for _, c := range r.columns {
		switch pair := c.name + "=" + c.guess.kind; {
		case !c.guess.certain:
		case c.guess.kind == mixed:
			others = append(others, c.name)
		case strings.Contains(pair, ","):
			types = append(types, `"`+pair+`"`)
		default:
			types = append(types, pair)
		}
	}
	const looks = "it looks like a download from the DynamoDB console, "
	if types != nil {
		r.opts.Warn("console", looks+"whose maps, lists and sets are kept only with --csv-types "+shellescape.Quote(strings.Join(types, ","))+
			" (and its numbers and booleans with NAME=N and NAME=BOOL)")
	}
	if others != nil {
		r.opts.Warn("console-mixed", fmt.Sprintf("%sand no one type fits the column %q; to keep its types, import the output of 'aws dynamodb scan'", looks, others[0]))
	}
}
