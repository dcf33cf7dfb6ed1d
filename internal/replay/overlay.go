package replay

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/tidemark-db/tidemark/internal/fault"
	"github.com/tidemark-db/tidemark/internal/vault"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// Effect is what a change does to the snapshot's item if it is its key's last:
// one byte, then the item that takes its place, if any.
type Effect []byte

const (
	keep     = 0
	override = 1
)

// Of returns a change's effect under a plan, in e's memory.
func (e Effect) Of(p vault.Plan, c vault.Change) Effect {
	if p.Superseded(c) {
		return append(e[:0], keep)
	}
	return append(append(e[:0], override), c.After...)
}

// Overrides reports whether the snapshot's item, if it has one, is out of date.
func (e Effect) Overrides() bool { return e[0] == override }

// Item returns the item that the log adds to the state, or an empty one.
func (e Effect) Item() item.Item { return item.Item(e[1:]) }

// Digest is the first half of a SHA-256. It stands for a key of up to 3 KB:
// among a trillion keys, two share one with a chance below one in 10^14.
type Digest [16]byte

// Sum returns the digest of any bytes.
func Sum(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest(sum[:len(Digest{})])
}

// Hasher finds the digests of keys, by value. It is not safe for concurrent use.
type Hasher struct {
	Key item.Schema
	id  []byte
}

// Of returns the digest of an item's key.
func (h *Hasher) Of(it item.Item) (_ Digest, err error) {
	h.id, err = h.Key.AppendID(h.id[:0], it)
	return Sum(h.id), err
}

// OfChange returns the digest of the key that a change is to.
func (h *Hasher) OfChange(c vault.Change) (Digest, error) {
	digest, err := h.Of(c.Key)
	if err != nil {
		err = fault.Damagef("change %s of shard %s is not of this table: %w", c.Sequence, c.Shard, err)
	}
	return digest, err
}

// Keys is a set of digests that takes no more memory than they do. Add them
// all, Seal it, and only then ask. It is divided by the digests' first byte, so
// that growing it never copies more than a small part.
type Keys struct {
	shards [256][]halves
	count  int
}

// halves is a Digest that compares in two instructions.
type halves struct{ high, low uint64 }

func halve(d Digest) halves {
	return halves{binary.BigEndian.Uint64(d[:8]), binary.BigEndian.Uint64(d[8:])}
}

func (h halves) compare(other halves) int {
	if h.high != other.high {
		return cmp.Compare(h.high, other.high)
	}
	return cmp.Compare(h.low, other.low)
}

// Add puts a digest in the set.
func (k *Keys) Add(d Digest) {
	k.shards[d[0]] = append(k.shards[d[0]], halve(d))
	k.count++
}

// Seal readies the set for Has.
func (k *Keys) Seal() {
	for _, shard := range &k.shards {
		slices.SortFunc(shard, halves.compare)
	}
}

// Has reports whether a digest is in the set.
func (k *Keys) Has(d Digest) bool {
	_, found := slices.BinarySearchFunc(k.shards[d[0]], halve(d), halves.compare)
	return found
}
