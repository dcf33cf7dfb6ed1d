package summary

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tidemark-db/tidemark/internal/dynamo/change"
	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
	"github.com/tidemark-db/tidemark/internal/dynamo/expr"
)

// What is a kind of signal.
type What string

// The kinds of signal.
const (
	Changed  What = "changed"  // a path, in any way
	OneValue What = "set"      // a path, to one value
	Vanished What = "vanished" // a path
	Retyped  What = "retyped"  // a path, to another type
	Deleted  What = "deleted"  // an item of some kind, and not by TTL
)

// Longer paths and values are not counted.
const maxPathBytes, maxValueBytes = 512, 128

// A signal is something that a change did.
type signal struct {
	what  What
	path  string
	value ddbjson.Value // for Retyped, only its type
	kind  KeyKind       // for Deleted
}

// losesData reports whether a signal is of a kind that loses data.
func (s signal) losesData() bool {
	return s.what != Changed && (s.what != OneValue || isBlank(s.value))
}

func isBlank(v ddbjson.Value) bool {
	switch string(v.JSON) {
	case `"0"`, `""`, `{}`, `[]`:
		return true
	}
	return v.Type == ddbjson.NULL
}

// signals counts the signals of changes.
type signals struct {
	axis
	// The values have a set of their own, so that they cannot crowd out the rest.
	main, values seriesSet
	// Against these a burst is measured.
	updates, updatesAndDeletes, creates cells

	differ expr.Differ
	id     []byte
}

func newSignals(r Range) *signals {
	return &signals{
		axis: axis{from: r.From.Unix(), last: int64(r.To.Sub(r.From) / time.Second), byOrder: r.Coarse},
		main: newSeriesSet(1), values: newSeriesSet(mostPending + 1),
	}
}

func (s *signals) add(c change.Record, kind KeyKind) error {
	if c.TTL { // DynamoDB deletes expired items in bursts of its own
		return nil
	}
	at := s.next(c)
	for s.cellOf(at) >= cellCount {
		s.widen()
	}
	if c.Op == change.Create {
		s.creates.add(s.cellOf(at), at)
		return nil
	}
	s.updatesAndDeletes.add(s.cellOf(at), at)
	if c.Op == change.Delete {
		s.id = append(append(append(s.id[:0], kind.Attribute...), 0), kind.Prefix...)
		s.main.count(idOf(s.id, Deleted, ddbjson.Value{}), s.axis, at, func() signal { return signal{what: Deleted, kind: kind} })
		return nil
	}
	if c.LacksOldImage() {
		return nil
	}
	s.updates.add(s.cellOf(at), at)
	for d, err := range s.differ.Differences(c.Before, c.After) {
		if err != nil {
			return fmt.Errorf("change %s: %w", c.EventID, err)
		}
		s.addDifference(d, at)
	}
	return nil
}

// widen makes each cell twice as wide.
func (s *signals) widen() {
	s.doublings++
	for _, all := range []*cells{&s.updates, &s.updatesAndDeletes, &s.creates} {
		all.mergePairs()
	}
	for _, t := range []seriesSet{s.main, s.values} {
		for _, counted := range t.series {
			counted.mergePairs()
		}
	}
}

func (s *signals) addDifference(d expr.Difference, at occurrence) {
	s.id = s.id[:0]
	for _, step := range d.Path {
		s.id = append(binary.AppendUvarint(s.id, uint64(len(step.Name))), step.Name...)
	}
	if len(s.id) > maxPathBytes {
		return
	}
	changed := idOf(s.id, Changed, ddbjson.Value{})
	count := func(t *seriesSet, what What, v ddbjson.Value) {
		describe := func() signal {
			return signal{what: what, path: d.Path.String(), value: ddbjson.Value{Type: v.Type, JSON: bytes.Clone(v.JSON)}}
		}
		if counted := t.count(idOf(s.id, what, v), s.axis, at, describe); counted != nil {
			counted.pathID = changed
		}
	}
	count(&s.main, Changed, ddbjson.Value{})
	switch before, after := d.Before, d.After; {
	case after.Type == "":
		count(&s.main, Vanished, ddbjson.Value{})
	case before.Type != after.Type && before.Type != "" && before.Type != ddbjson.NULL && after.Type != ddbjson.NULL:
		count(&s.main, Retyped, ddbjson.Value{Type: after.Type})
	case isBlank(after):
		count(&s.main, OneValue, after)
	case len(after.JSON) <= maxValueBytes && !isCounterOrTime(before, after):
		count(&s.values, OneValue, after)
	}
}

// idOf hashes a signal, given its path or its kind as bytes.
func idOf(subject []byte, what What, v ddbjson.Value) uint64 {
	const odd = 0x9e3779b97f4a7c15 // spreads each part over all the bits
	return ((xxhash.Sum64(subject)*odd+xxhash.Sum64String(string(what)))*odd+xxhash.Sum64String(string(v.Type)))*odd + xxhash.Sum64(v.JSON)
}

var date = regexp.MustCompile(`^"\d{4}-\d\d-\d\d`)

// isCounterOrTime reports whether a value is a counter's next, or looks like the time of
// day. Many items share such a value for a while, and that means nothing.
func isCounterOrTime(before, after ddbjson.Value) bool {
	if after.Type != ddbjson.N {
		return after.Type == ddbjson.S && len(after.JSON) > 5 && after.JSON[5] == '-' && date.Match(after.JSON)
	}
	const year2001, year2100 = 1e9, 4.1e9
	was, _ := strconv.ParseFloat(string(bytes.Trim(before.JSON, `"`)), 64)
	now, _ := strconv.ParseFloat(string(bytes.Trim(after.JSON, `"`)), 64)
	for perSecond := 1.0; perSecond <= 1e9; perSecond *= 1000 {
		if year2001*perSecond <= now && now <= year2100*perSecond {
			return true
		}
	}
	return before.Type == ddbjson.N && now == was+1
}
