package seq_test

import (
	"errors"
	"iter"
	"slices"
	"testing"

	"github.com/tidemark-db/tidemark/internal/base/seq"
)

type numbers = iter.Seq2[int, error]

var errBroken = errors.New("broken")

// broken yields 1 and an error, and then goes on as no helper may.
func broken(yield func(int, error) bool) {
	_ = yield(1, nil) && yield(0, errBroken) && yield(2, nil)
}

func same(n int) (int, error) { return n, nil }

// unchanged has each helper, in a form that passes its input on as it is.
var unchanged = map[string]func(numbers) numbers{
	"Map":    func(in numbers) numbers { return seq.Map(in, same) },
	"Filter": func(in numbers) numbers { return seq.Filter(in, func(n int) bool { return n > 0 }) },
	"Concat": func(in numbers) numbers { return seq.Concat(seq.Of[int](nil), in) },
	"FlatMap": func(in numbers) numbers {
		return seq.FlatMap(in, func(n int) numbers { return seq.Numbers(n, n+1) })
	},
}

func TestAnErrorIsPassedOnAndIsTheLastThingYielded(t *testing.T) {
	for name, wrap := range unchanged {
		var got []error
		for _, err := range wrap(broken) {
			got = append(got, err)
		}
		if !slices.Equal(got, []error{nil, errBroken}) {
			t.Errorf("%s yielded %v", name, got)
		}
	}
	failing := map[string]numbers{
		"an open":       seq.Lazy(func() (numbers, error) { return nil, errBroken }),
		"a conversion":  seq.Map(seq.Numbers(0, 3), func(int) (int, error) { return 0, errBroken }),
		"a first input": seq.Concat(broken, seq.Numbers(0, 3)),
	}
	for name, values := range failing {
		if all, err := seq.Collect(values); all != nil || !errors.Is(err, errBroken) {
			t.Errorf("after %s failed, Collect returned %v, %v", name, all, err)
		}
		if err := seq.Each(values, func(int) error { return nil }); !errors.Is(err, errBroken) {
			t.Errorf("after %s failed, Each returned %v", name, err)
		}
	}
}

func TestNothingIsReadAheadAndASequenceCanBeReadAgain(t *testing.T) {
	for name, wrap := range unchanged {
		read := 0
		values := wrap(seq.Map(seq.Numbers(1, 4), func(n int) (int, error) {
			read++
			return n, nil
		}))
		if first, found, err := seq.First(values); first != 1 || !found || err != nil || read != 1 {
			t.Errorf("%s: First returned %d, %v, %v after %d reads", name, first, found, err, read)
		}
		if all, err := seq.Collect(values); !slices.Equal(all, []int{1, 2, 3}) || err != nil {
			t.Errorf("%s: Collect returned %v, %v", name, all, err)
		}
	}
}
