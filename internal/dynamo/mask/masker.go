package mask

import (
	"slices"

	"github.com/tidemark-db/tidemark/internal/dynamo/ddbjson"
	"github.com/tidemark-db/tidemark/internal/dynamo/expr"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// Masker applies a Mask, and counts what each path matches. The zero Masker changes nothing.
//
// It copies an item in one pass, and looks inside a map or a list only if a path leads
// there. A name that meets a list applies to each element, so lines.sku is every line's sku.
type Masker struct {
	rules  []rule
	counts []int64 // for each rule, and then for those that keep the table's key
	hasher *hasher
	root   scope

	out     []byte
	pending []match // the memory of the scopes' lists, used as a stack
}

// match is a rule whose path has led to a value, and goes on inside it.
type match struct {
	action Action
	number int // of the rule
	rest   expr.Path
}

// scope is what the rules say about one value.
type scope struct {
	matches []match
	// kept is false while --keep has not named the value or a map or list around it.
	// Parts of the value may still be kept.
	kept, dropped, hashed bool
}

func newMasker(rules []rule, m Mask, h *hasher) *Masker {
	masker := &Masker{rules: rules, hasher: h, root: scope{kept: m.Request.Keep == nil}}
	if !masker.root.kept {
		rules = slices.Concat(rules, m.keyRules())
	}
	for number, r := range rules {
		masker.root.matches = append(masker.root.matches, match{r.action, number, r.path})
	}
	masker.counts = make([]int64, len(rules))
	return masker
}

// Masks reports whether Apply changes items.
func (m *Masker) Masks() bool { return m.rules != nil }

// Apply returns the masked item, which is valid until the next call.
func (m *Masker) Apply(it item.Item) (_ item.Item, err error) {
	if !m.Masks() || len(it) == 0 {
		return it, nil
	}
	m.out = m.out[:0]
	_, err = m.writeMap(it, m.root)
	return m.out, err
}

// AllMatched reports whether every path to drop or to hash has matched a value
// since the counts were last moved.
func (m *Masker) AllMatched() bool {
	for number, r := range m.rules {
		if r.action != Keep && m.counts[number] == 0 {
			return false
		}
	}
	return true
}

// MoveCountsTo adds the counts to a tally, and begins them again from zero.
func (m *Masker) MoveCountsTo(tally map[string]int64) {
	for number, r := range m.rules {
		tally[r.String()] += m.counts[number]
	}
	clear(m.counts)
}

// enter returns the scope of a map's member or, if name is nil, of a list's element.
func (m *Masker) enter(parent scope, name []byte, index int) scope {
	s, first := parent, len(m.pending)
	for _, open := range parent.matches {
		switch step := open.rest[0]; {
		case name == nil && !step.InList(): // the name is for the element's members
		case name == nil && step.Index == index, len(name) > 0 && step.Name == string(name):
			open.rest = open.rest[1:]
		default:
			continue
		}
		if len(open.rest) > 0 {
			m.pending = append(m.pending, open)
			continue
		}
		m.counts[open.number]++
		s.kept = s.kept || open.action == Keep
		s.dropped = s.dropped || open.action == Drop
		s.hashed = s.hashed || open.action == Hash
	}
	s.matches = m.pending[first:]
	return s
}

// writeMap writes an item, or the JSON of an M, and reports whether any member is left.
func (m *Masker) writeMap(object []byte, s scope) (filled bool, _ error) {
	m.out = append(m.out, '{')
	for member, err := range ddbjson.Members(object) {
		if err != nil {
			return false, err
		}
		start := m.beginEntry(filled)
		m.out = append(ddbjson.AppendString(m.out, member.Name), ':')
		stays, err := m.writeEntry(start, member.JSON, m.enter(s, member.Name, 0))
		if err != nil {
			return false, ddbjson.InAttribute(member.Name, err)
		}
		filled = filled || stays
	}
	m.out = append(m.out, '}')
	return filled, nil
}

// writeList writes the JSON of an L, and reports whether any element is left.
func (m *Masker) writeList(array []byte, s scope) (filled bool, _ error) {
	m.out = append(m.out, '[')
	index := 0
	for element, err := range ddbjson.Elements(array) {
		if err != nil {
			return false, err
		}
		stays, err := m.writeEntry(m.beginEntry(filled), element, m.enter(s, nil, index))
		if err != nil {
			return false, err
		}
		filled = filled || stays
		index++
	}
	m.out = append(m.out, ']')
	return filled, nil
}

// beginEntry returns where the next member or element starts, its comma included.
func (m *Masker) beginEntry(needsComma bool) (start int) {
	start = len(m.out)
	if needsComma {
		m.out = append(m.out, ',')
	}
	return start
}

// writeEntry writes the value of a member or an element, or takes back what was
// written of the entry if it is not to stay.
func (m *Masker) writeEntry(start int, typed []byte, s scope) (stays bool, err error) {
	stays = s.kept
	if len(s.matches) > 0 || s.hashed {
		var filled bool
		filled, err = m.rewrite(typed, s)
		stays = stays || filled
		m.pending = m.pending[:len(m.pending)-len(s.matches)]
	} else if stays && !s.dropped {
		m.out = append(m.out, typed...)
	}
	if s.dropped || !stays {
		m.out = m.out[:start]
		return false, err
	}
	return true, err
}

// rewrite writes a value that is hashed or that paths lead into. For a map or a
// list, it reports whether anything in it is left.
func (m *Masker) rewrite(typed []byte, s scope) (filled bool, _ error) {
	v, err := ddbjson.ParseValue(typed)
	if err != nil {
		return false, err
	}
	m.out = append(append(append(m.out, `{"`...), v.Type...), `":`...)
	switch {
	case v.Type == ddbjson.M:
		filled, err = m.writeMap(v.JSON, s)
	case v.Type == ddbjson.L:
		filled, err = m.writeList(v.JSON, s)
	case s.hashed:
		m.out, err = m.hasher.appendHash(m.out, v)
	default:
		m.out = append(m.out, v.JSON...)
	}
	m.out = append(m.out, '}')
	return filled, err
}
