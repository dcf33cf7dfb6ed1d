// Package mask removes and hashes parts of items, for a copy that is safe to hand
// out. A [Request] is what the user asked for, a [Mask] is that request once it is
// checked, and a [Masker] applies it.
//
// Only a Masker holds the hash key. The other two name the key's file, so a job can store them.
package mask

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/dynamo/expr"
	"github.com/tidemark-db/tidemark/internal/dynamo/selection"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// MaxPaths is how many paths a request may have in all.
const MaxPaths = 1000

// Request is a mask as a person types it. A job embeds it in its input.
type Request struct {
	Drop    []string `json:"drop,omitempty"`
	Keep    []string `json:"keep,omitempty"`
	Hash    []string `json:"hash,omitempty"`
	HashKey string   `json:"hashKey,omitempty"` // the file that holds the key, and never the key
}

// Masks reports whether the request changes items.
func (r Request) Masks() bool { return r.Drop != nil || r.Keep != nil || r.Hash != nil }

// Action is what happens to the values at a path. It is also the name of its flag.
type Action string

// The actions.
const (
	Drop Action = "drop"
	Keep Action = "keep"
	Hash Action = "hash"
)

// rule is one path of a request.
type rule struct {
	action Action
	path   expr.Path
}

func (r rule) String() string { return "--" + string(r.action) + " " + r.path.String() }

// rules returns the request's paths, each once.
func (r Request) rules() (rules []rule, _ error) {
	if len(r.Drop)+len(r.Keep)+len(r.Hash) > MaxPaths {
		return nil, fault.Usagef("--drop, --keep and --hash take at most %d paths in all", MaxPaths)
	}
	lists := map[Action][]string{Drop: r.Drop, Keep: r.Keep, Hash: r.Hash}
	for _, action := range []Action{Drop, Keep, Hash} {
		if lists[action] != nil && len(lists[action]) == 0 {
			return nil, fault.Usagef("--%s: the list is empty", action)
		}
		for _, text := range lists[action] {
			path, err := expr.ParsePath(text)
			if err != nil {
				return nil, fault.Usagef("--%s: %w", action, err)
			}
			if !slices.ContainsFunc(rules, func(earlier rule) bool { return earlier.action == action && slices.Equal(earlier.path, path) }) {
				rules = append(rules, rule{action, path})
			}
		}
	}
	return rules, nil
}

// Mask is a Request that fits a table. The zero Mask changes nothing.
type Mask struct {
	Request Request     `json:"request"`
	Key     item.Schema `json:"key"`
	// Fingerprint tells the hash key from any other, so that one copy never has the hashes of two.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// For checks the request against a table's key, and reads the hash key.
func (r Request) For(ctx context.Context, key item.Schema, open store.Opener) (Mask, error) {
	switch {
	case r.Hash != nil && r.HashKey == "":
		return Mask{}, fault.Usagef("--hash needs --hash-key FILE; %s", howToMakeKey)
	case r.Hash == nil && r.HashKey != "":
		return Mask{}, fault.Usagef("--hash-key belongs to a --hash, and there is none")
	case !r.Masks():
		return Mask{}, nil
	}
	m := Mask{Request: r, Key: key}
	rules, err := r.rules()
	if err == nil {
		err = m.checkRules(rules)
	}
	if err != nil || r.Hash == nil {
		return m, err
	}
	h, err := readKey(ctx, open, r.HashKey)
	if err == nil {
		m.Fingerprint = h.fingerprint()
	}
	return m, err
}

// keyRules returns the rules that keep the table's key.
func (m Mask) keyRules() []rule {
	rules := []rule{{Keep, expr.PathOf(m.Key.Partition.Name)}}
	if m.Key.Sort.Name != "" {
		rules = append(rules, rule{Keep, expr.PathOf(m.Key.Sort.Name)})
	}
	return rules
}

func (m Mask) isKey(path expr.Path) bool {
	return slices.ContainsFunc(m.keyRules(), func(key rule) bool { return slices.Equal(key.path, path) })
}

// checkRules refuses to drop the table's key, and to hash a value that would not be in the copy.
func (m Mask) checkRules(rules []rule) error {
	for _, r := range rules {
		if r.action == Drop && m.isKey(r.path) {
			return fault.Usagef("%s: an item cannot do without its key; use --hash for it", r)
		}
		if r.action != Hash {
			continue
		}
		isKept := m.Request.Keep == nil || m.isKey(r.path)
		for _, other := range rules {
			if other.action == Drop && other.path.Contains(r.path) {
				return fault.Usagef("%s: %s removes that value; give only one of them", r, other)
			}
			isKept = isKept || other.action == Keep && mayOverlap(other.path, r.path)
		}
		if !isKept {
			return fault.Usagef("%s: --keep leaves that value out; to have its hash, give the path to --keep too", r)
		}
	}
	return nil
}

// mayOverlap reports whether one path may lead into the other's value. It passes
// over indexes, since lines.sku also stands for lines[0].sku.
func mayOverlap(a, b expr.Path) bool {
	a, b = slices.DeleteFunc(slices.Clone(a), expr.Step.InList), slices.DeleteFunc(slices.Clone(b), expr.Step.InList)
	return a.Contains(b) || b.Contains(a)
}

// HashesKey reports whether items get other keys.
func (m Mask) HashesKey() bool {
	rules, _ := m.Request.rules() // For has checked them
	return slices.ContainsFunc(rules, func(r rule) bool { return r.action == Hash && m.isKey(r.path) })
}

// Count says how many values a path has matched.
type Count struct {
	Action Action `json:"action"`
	Path   string `json:"path"`
	Values int64  `json:"values"`
}

// Counts returns each path's count, from a tally that [Masker.MoveCountsTo] has filled.
func (m Mask) Counts(tally map[string]int64) (counts []Count) {
	rules, _ := m.Request.rules() // For has checked them
	for _, r := range rules {
		counts = append(counts, Count{r.action, r.path.String(), tally[r.String()]})
	}
	return counts
}

// CheckMatched refuses a path to drop or to hash that has matched no value. If it is
// misspelled, the copy would show what it was meant to hide. A path that the vocabulary
// has is spelled right, though only items outside the copy have it. The function is called only if need be.
func (m Mask) CheckMatched(tally map[string]int64, vocabulary func() *selection.Vocabulary) error {
	rules, _ := m.Request.rules() // For has checked them
	var words *selection.Vocabulary
	var complaints []string
	for _, r := range rules {
		if r.action == Keep || tally[r.String()] > 0 {
			continue
		}
		if words == nil {
			words = vocabulary()
		}
		near, known := words.NearPath(r.path)
		if _, inList := r.path.CutAtList(); known && len(inList) == 0 {
			continue
		}
		complaint := fmt.Sprintf("%s matches no item of the copy", r)
		if near != "" {
			complaint += fmt.Sprintf(" (did you mean %s?)", near)
		}
		complaints = append(complaints, complaint)
	}
	if complaints == nil {
		return nil
	}
	return fault.Usagef("%s, so nothing was written", strings.Join(complaints, ", and "))
}

// Open returns a Masker for one goroutine. It reads the hash key again.
func (m Mask) Open(ctx context.Context, open store.Opener) (*Masker, error) {
	rules, err := m.Request.rules()
	if err != nil || rules == nil {
		return &Masker{}, err
	}
	var h *hasher
	if m.Request.Hash != nil {
		if h, err = readKey(ctx, open, m.Request.HashKey); err == nil && h.fingerprint() != m.Fingerprint {
			err = fault.Usagef("%s: %w", m.Request.HashKey, ErrKeyChanged)
		}
	}
	return newMasker(rules, m, h), err
}
