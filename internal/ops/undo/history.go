package undo

import (
	"github.com/tidemark-db/tidemark/internal/archive"
	"github.com/tidemark-db/tidemark/internal/archive/replay"
	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/dynamo/change"
	"github.com/tidemark-db/tidemark/internal/dynamo/writer"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/job/shuffle"
	"github.com/tidemark-db/tidemark/internal/ops/load"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// The first byte of a change's record. A change from before the window is a
// record for a replay.Past instead.
const (
	createdTag = 'c' // selected; then its key and images
	changedTag = 'w' // likewise
	// The others are in the window and not selected, or after it.
	otherTag      = 'l' // then the named attributes of its new image
	otherWholeTag = 'o' // then all its new image, since the next change will lack an old one
)

// appendRecord appends the record of an item of the snapshot, or of a change.
func (f *input) appendRecord(value []byte, e replay.Entry) (_ []byte, err error) {
	c := e.Change
	if c == nil || c.Time.Before(f.From) {
		return e.AppendPast(value, f.Base.Plan), nil
	}
	selected := archive.Window{To: f.To}.Holds(*c)
	if selected {
		selected, err = f.Changes.MatchesChange(c.Record)
	}
	switch {
	case err != nil:
		return nil, err
	case selected && c.Op == change.Create:
		return shuffle.Pack(append(value, createdTag), c.Key, nil, c.After), nil
	case selected:
		return shuffle.Pack(append(value, changedTag), c.Key, c.Before, c.After), nil
	case f.Base != nil:
		return append(append(value, otherWholeTag), c.After...), nil
	case f.Attributes == nil:
		return append(value, otherTag), nil
	}
	named, err := f.named.Project(c.After)
	return append(append(value, otherTag), named...), err
}

// history follows one key from before its first selected change to the end of the log.
type history struct {
	input      *input
	attributes attributes
	tally      job.Tally

	past    replay.Past
	earlier item.Item // what a change in the window left, before the first that is selected
	hasSeen bool      // whether there was such a change

	key item.Item // empty until a change is selected
	versions
	// disturbed says that a change which is not selected came later. If the request names
	// attributes, each of those tracks that itself, and this is set only by a change to
	// the item as a whole, such as a delete.
	disturbed bool
}

func (h *history) Add(value []byte) error {
	tag, image := value[0], item.Item(value[1:])
	switch {
	case tag == createdTag || tag == changedTag:
		return h.addSelected(value)
	case len(h.key) == 0 && tag == otherWholeTag:
		h.earlier, h.hasSeen = append(h.earlier[:0], image...), true
	case len(h.key) == 0:
		h.past.Add(value)
	case (tag == otherTag || tag == otherWholeTag) && h.attributes != nil && len(image) > 0:
		h.disturbed = h.disturbed || len(h.after) == 0
		return h.follow(image, false)
	default:
		// Any change that follows a selected one in the log is a later one, even if
		// another shard's clock dated it before the window.
		h.disturbed = true
	}
	return nil
}

func (h *history) addSelected(value []byte) error {
	var key, before, after []byte
	shuffle.Unpack(value[1:], &key, &before, &after)
	if len(h.key) == 0 {
		if value[0] == changedTag && len(before) == 0 {
			before = h.past.Take()
			if h.hasSeen {
				before = h.earlier
			}
			if len(before) == 0 {
				return fault.Damagef("the archive does not say what the item with key %s held before the window", key)
			}
		}
		h.key, h.before = append(h.key, key...), append(h.before[:0], before...)
		if err := h.follow(before, true); err != nil {
			return err
		}
	}
	h.after = append(h.after[:0], after...)
	return h.follow(after, true)
}

// follow takes the item's next version. It passes over the times in which there was none.
func (h *history) follow(image item.Item, selected bool) error {
	if len(image) == 0 {
		return nil
	}
	err := h.attributes.follow(h.latest, image, selected)
	h.latest = append(h.latest[:0], image...)
	return err
}

func (h *history) End() (w load.Write, action load.Action, err error) {
	if len(h.key) > 0 {
		w, action, err = h.decide()
		h.count(w, action)
	}
	h.past.Take()
	h.attributes.reset()
	h.key, h.latest, h.hasSeen, h.disturbed = h.key[:0], h.latest[:0], false, false
	if action == load.Make && err == nil {
		err = h.input.Admit(w)
	}
	return w, action, err
}

func (h *history) decide() (w load.Write, _ load.Action, err error) {
	counter := writer.Counter(h.input.Increment)
	w = load.Write{Key: h.key, Item: h.before, Expect: h.after, Conflict: h.disturbed, Increment: counter}
	switch {
	case counter.SameOtherwise(w.Item, w.Expect):
		return w, load.Unchanged, nil
	case h.attributes == nil:
		// The counter of an item that is put back after a delete goes on from its last value.
		follows := h.latest
		if !counter.In(follows) {
			follows = h.before
		}
		w.Item, err = counter.Advance(w.Item, follows)
		return w, load.Make, err
	case len(w.Item) == 0 || len(w.Expect) == 0:
		// An item that came or went has no attribute to revert by itself, and
		// deleting or recreating it would touch the others.
		return w, load.Skipped, nil
	}
	if w, err = h.attributes.confine(w, h.versions); err != nil || w.Only == nil {
		return w, load.Unchanged, err
	}
	return w, load.Make, nil
}

// count notes what [input.Review] has to know about a key with a selected change.
func (h *history) count(w load.Write, action load.Action) {
	h.tally[selectedKeys]++
	for _, a := range h.attributes {
		if a.chosen().seen {
			h.tally[keysWith+a.text]++
		}
	}
	if action == load.Make && len(w.Item) > 0 && w.Increment != "" {
		h.tally[toIncrement]++
		if !w.Increment.In(h.after) && !w.Increment.In(w.Item) {
			h.tally[withoutCounter]++
		}
	}
}

func (h *history) Tally() job.Tally { return h.tally }
