// Package extsort sorts more records than fit in memory. Records gather in a
// buffer of a chosen size; each full buffer is sorted and written to a
// temporary file as a compressed run, and reading merges the runs. A sort that
// fits in the buffer never touches the disk.
package extsort

import (
	"bytes"
	"fmt"
	"iter"
	"os"
)

// DefaultMemory is a buffer that sorts 8 GB with one write and one read of it.
const DefaultMemory = 64 << 20

// Record is a key and its value. One that a Sorter yields is valid until the
// next is asked for.
type Record struct{ Key, Value []byte }

// Sorter orders records by the bytes of their keys. Records with equal keys
// stay in the order they were added. It must be closed. Once its first reading
// has begun it takes no more records, and may be read again any number of times.
type Sorter struct {
	memory int
	buffer buffer
	runs   *runFile // nil until the buffer first fills
	count  int64
	sealed bool
	err    error
}

// New returns a Sorter that holds about memory bytes of records at a time.
func New(memory int) *Sorter { return &Sorter{memory: memory} }

// Add copies a record into the sort.
func (s *Sorter) Add(key, value []byte) error {
	if s.sealed {
		panic("extsort: Add after reading began")
	}
	if s.err == nil {
		s.buffer.add(key, value)
		s.count++
		if s.buffer.size >= s.memory {
			s.err = explain(s.flush())
		}
	}
	return s.err
}

// Len returns how many records were added.
func (s *Sorter) Len() int64 { return s.count }

// Held returns how many bytes of memory the records take.
func (s *Sorter) Held() int { return s.buffer.size }

// Reset empties a Sorter that has not reached its limit, and keeps its memory.
func (s *Sorter) Reset() {
	s.buffer.reset()
	s.count, s.sealed = 0, false
}

func (s *Sorter) flush() (err error) {
	if s.runs == nil {
		if s.runs, err = newRunFile(); err != nil {
			return err
		}
	}
	s.buffer.sort()
	defer s.buffer.reset()
	return s.runs.write(s.buffer.all())
}

// seal readies the records for reading, and frees the buffer if they are on disk.
func (s *Sorter) seal() error {
	if s.runs == nil {
		s.buffer.sort()
		return nil
	}
	err := s.flush()
	s.buffer = buffer{}
	for err == nil && len(s.runs.runs) > fanIn {
		err = s.runs.narrow()
	}
	return err
}

// All yields every record in order.
func (s *Sorter) All() iter.Seq2[Record, error] {
	if !s.sealed && s.err == nil {
		s.err = explain(s.seal())
	}
	s.sealed = true
	return func(yield func(Record, error) bool) {
		switch {
		case s.err != nil:
			yield(Record{}, s.err)
		case s.runs == nil:
			s.buffer.all()(yield)
		default:
			s.runs.merge(s.runs.runs)(func(r Record, err error) bool { return yield(r, explain(err)) })
		}
	}
}

// Last yields, in order, the record that was added last under each key.
func (s *Sorter) Last() iter.Seq2[Record, error] {
	return Reduce(s.All(), func(_, _ []byte) bool { return true })
}

// Reduce leaves out each record whose value is replaced by that of the next
// record, if that has the same key.
func Reduce(all iter.Seq2[Record, error], replaced func(earlier, later []byte) bool) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		var held Record
		holding := false
		for r, err := range all {
			if err != nil {
				yield(Record{}, err)
				return
			}
			stays := holding && (!bytes.Equal(held.Key, r.Key) || !replaced(held.Value, r.Value))
			if stays && !yield(held, nil) {
				return
			}
			held, holding = Record{append(held.Key[:0], r.Key...), append(held.Value[:0], r.Value...)}, true
		}
		if holding {
			yield(held, nil)
		}
	}
}

// Close frees the memory and the temporary file.
func (s *Sorter) Close() error {
	runs := s.runs
	*s = Sorter{err: os.ErrClosed}
	if runs == nil {
		return nil
	}
	return runs.close()
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sorting in %s (TMPDIR chooses another folder): %w", os.TempDir(), err)
}
