package soak

import (
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/tidemark-db/tidemark/internal/testkit/sim"
)

// keys is small, so that most changes are to an item that has a past.
const keys = 16

// writer is the application. No two of its writes have the same value.
type writer struct {
	table *sim.Table
	idle  bool // for hours or days on end

	mu      sync.Mutex
	rand    *rand.Rand
	version int
	people  [keys]person
}

// person is whom an item is about. The name is in each of the item's versions, and nowhere else.
type person struct {
	id, name string
	gone     bool // the item is deleted, and is not written again
}

func newWriter(table *sim.Table, seed uint64) *writer {
	w := &writer{table: table, rand: rand.New(rand.NewPCG(seed, 1))}
	for i := range w.people {
		w.replace(&w.people[i], true)
	}
	return w
}

// replace puts a new person in the place of another. The numbers stand in the middle of
// the texts, since a search in base64 leaves out their ends.
func (w *writer) replace(p *person, newKey bool) {
	w.version++
	p.name, p.gone = fmt.Sprintf("person-%d@example.com", w.version), false
	if newKey {
		p.id = fmt.Sprintf("the-%d-key", w.version)
	}
}

// leave deletes the item of the nth person.
func (w *writer) leave(n int) *person {
	p := &w.people[n]
	p.gone = true
	w.table.Delete(fmt.Sprintf(`{"id":{"S":%q}}`, p.id))
	return p
}

// burst makes a few changes within one second, often to the same item.
func (w *writer) burst() { w.sometimes(1) }

// sometimes makes a burst with the given chance, and reports whether it did.
func (w *writer) sometimes(chance float64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.idle || w.rand.Float64() >= chance {
		return false
	}
	base := w.rand.IntN(keys - 1)
	for range 1 + w.rand.IntN(3) {
		w.version++
		p := w.people[base+w.rand.IntN(2)]
		it := fmt.Sprintf(`{"id":{"S":%q},"name":{"S":%q},"v":{"N":"%d"}}`, p.id, p.name, w.version)
		switch n := w.rand.IntN(8); {
		case n == 0 || p.gone:
			w.table.Delete(it)
		case n == 1:
			w.table.Expire(it)
		default:
			w.table.Put(it)
		}
	}
	return true
}
