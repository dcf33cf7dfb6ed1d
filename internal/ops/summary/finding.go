package summary

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidemark-db/tidemark/internal/dynamo/change"
	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
	"github.com/tidemark-db/tidemark/internal/dynamo/expr"
	"github.com/tidemark-db/tidemark/internal/dynamo/selection"
)

const maxFindings = 20

// Finding is something unusual.
type Finding struct {
	What  What            `json:"what"`
	Path  string          `json:"path,omitempty"`
	Value json.RawMessage `json:"value,omitempty"` // for OneValue, in DynamoDB JSON
	Type  ddbjson.Type    `json:"type,omitempty"`  // for Retyped, the new one
	Kind  KeyKind         `json:"kind,omitzero"`   // for Deleted

	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Changes int64     `json:"changes"` // in the burst
	// Otherwise counts such changes in the rest of the range.
	Otherwise int64 `json:"otherwise"`
	// Alongside are other paths that changed unusually often at the same time.
	Alongside []string `json:"alongside,omitempty"`

	// Selection picks those changes from First through Last, and Flags says the
	// same for a shell.
	Selection selection.ChangeRequest `json:"selection"`
	Flags     string                  `json:"flags"`
}

// candidate is a series with a burst.
type candidate struct {
	*series
	stretch
	inside    cell
	evidence  float64
	alongside []string
}

func (s *signals) findings(items selection.Selection) []Finding {
	var all []*candidate
	for _, t := range []seriesSet{s.main, s.values} {
		for _, counted := range t.series {
			if c := s.candidateOf(counted); c != nil {
				all = append(all, c)
			}
		}
	}
	// Signals that lose data come first, then single values, because distinct merges a
	// later candidate into an earlier one that explains it.
	rank := func(c *candidate) int { return slices.Index([]bool{c.losesData(), c.what == OneValue, true}, true) }
	slices.SortFunc(all, func(a, b *candidate) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(b.evidence, a.evidence), cmp.Compare(a.path, b.path),
			cmp.Compare(a.what, b.what), cmp.Compare(a.kind.Prefix, b.kind.Prefix), slices.Compare(a.value.JSON, b.value.JSON))
	})
	findings := []Finding{}
	for _, c := range distinct(withoutRollingValues(all)) {
		findings = append(findings, c.finding(items))
	}
	return findings
}

// candidateOf returns nil for a series that is nothing unusual.
func (s *signals) candidateOf(counted *series) *candidate {
	if counted.total < leastInBurst || !counted.isOfManyItems() {
		return nil
	}
	traffic := &s.updates
	if counted.what == Deleted {
		traffic = &s.updatesAndDeletes
	}
	p, c := profileOf(counted, traffic), &candidate{series: counted}
	if c.stretch, c.evidence = p.burst(); c.evidence == 0 {
		c.stretch = occupied(&counted.cells)
		if !p.isAlone(c.stretch, &s.creates) || s.isSteady(counted.sum(c.first, c.end)) {
			return nil
		}
	}
	c.inside = c.sum(c.first, c.end)
	if path := s.main.series[c.pathID]; c.isPlainValue() && path != nil && !c.outnumbersOthersIn(path) && !p.hasEnded(c.stretch) {
		return nil // a new status that takes its place among the usual ones is no incident
	}
	return c
}

func (c *candidate) isPlainValue() bool { return c.what == OneValue && !c.losesData() }

// outnumbersOthersIn reports whether a value was set more often than all others at its
// path together. Those are spread over whole cells, of which the burst may fill only a part.
func (c *candidate) outnumbersOthersIn(path *series) bool {
	all := path.sum(c.first, c.end)
	return c.inside.count*all.seconds() >= (all.count-c.inside.count)*c.inside.seconds()
}

// withoutRollingValues leaves out the values of a path that has bursts of several
// different ones. That is usual for a batch's id, for example.
func withoutRollingValues(all []*candidate) []*candidate {
	const rolling = 3
	values := map[string]int{}
	for _, c := range all {
		if c.isPlainValue() {
			values[c.path]++
		}
	}
	return slices.DeleteFunc(all, func(c *candidate) bool { return c.isPlainValue() && values[c.path] >= rolling })
}

// distinct folds a path that merely changed into an earlier candidate that accounts for it.
func distinct(all []*candidate) (kept []*candidate) {
	for _, c := range all {
		i := slices.IndexFunc(kept, func(earlier *candidate) bool {
			return c.what == Changed && earlier.what != Deleted && 2*earlier.sum(c.first, c.end).count >= c.inside.count
		})
		isNamed := slices.ContainsFunc(kept, func(earlier *candidate) bool { return earlier.path == c.path })
		switch {
		case c.what == Retyped && isNamed: // the application is writing the usual type again
		case i < 0 && len(kept) < maxFindings:
			kept = append(kept, c)
		case i >= 0 && !isNamed && len(kept[i].alongside) < maxFindings:
			kept[i].alongside = append(kept[i].alongside, c.path)
		}
	}
	return kept
}

// finding narrows the summary's own selection to the candidate's changes.
func (c *candidate) finding(items selection.Selection) Finding {
	f := Finding{
		What: c.what, Path: c.path, Kind: c.kind, Alongside: c.alongside, Selection: items.Request,
		First: time.Unix(int64(c.inside.first), 0).UTC(), Last: time.Unix(int64(c.inside.last), 0).UTC(),
		Changes: c.inside.count, Otherwise: c.total - c.inside.count,
	}
	r, after := &f.Selection, inImage("after", c.path)
	if c.what != Deleted {
		r.Ops = []change.Op{change.Update}
		narrowToPath(r, items, c.path)
	}
	switch c.what {
	case OneValue:
		f.Value = c.value.Append(nil)
		r.And(after + " = " + literal(r, c.value))
	case Vanished:
		r.And("attribute_not_exists(" + after + ")")
	case Retyped:
		f.Type = c.value.Type
		r.And(fmt.Sprintf("attribute_type(%s, %q)", after, f.Type))
	case Deleted:
		r.Ops, r.SkipTTL = []change.Op{change.Delete}, true
		if c.kind.Attribute != items.Key.Sort.Name && c.kind.Prefix != "" {
			r.And(fmt.Sprintf("begins_with(%s, %q)", inImage("before", expr.PathOf(c.kind.Attribute).String()), c.kind.Prefix))
		} else if len(c.kind.Prefix) > len(r.SortPrefix) {
			r.SortPrefix = c.kind.Prefix
		}
	case Changed:
	}
	f.Flags = r.Flags(f.First, f.Last)
	return f
}

// narrowToPath makes r, which is the request of items, pick only changes to a path.
func narrowToPath(r *selection.ChangeRequest, items selection.Selection, text string) {
	path, _ := expr.ParsePath(text) // Path.String wrote it
	given := items.Paths()[:len(r.Changed)]
	if len(given) == 0 || slices.ContainsFunc(given, func(p expr.Path) bool { return p.Contains(path) }) {
		r.Changed = []string{text}
		return
	}
	// A change has to alter only one path of --changed, so this one needs a condition.
	r.And(fmt.Sprintf("(attribute_exists(%[1]s) OR attribute_exists(%[2]s)) AND %[1]s <> %[2]s", inImage("before", text), inImage("after", text)))
}

func inImage(image, path string) string {
	if strings.HasPrefix(path, "[") {
		return image + path
	}
	return image + "." + path
}

// literal returns a value as a condition has it. One that cannot be typed is added to the request's values.
func literal(r *selection.ChangeRequest, v ddbjson.Value) string {
	text, _ := v.Text()
	switch {
	case v.Type == ddbjson.N:
		return string(text)
	case v.Type == ddbjson.BOOL:
		return string(v.JSON)
	case v.Type == ddbjson.NULL:
		return "null"
	case v.Type == ddbjson.S && !strings.ContainsFunc(string(text), func(r rune) bool { return !unicode.IsGraphic(r) }):
		return `"` + strings.ReplaceAll(string(text), `"`, `""`) + `"`
	}
	var given map[string]json.RawMessage
	_ = json.Unmarshal(r.Values, &given) // they have been read once, or there are none
	name := ":unusual"
	for given[name] != nil { // the request is itself that of an earlier finding
		name += "_"
	}
	values := map[string]json.RawMessage{}
	maps.Copy(values, given)
	values[name] = v.Append(nil)
	r.Values, _ = json.Marshal(values)
	return name
}
