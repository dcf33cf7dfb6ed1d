// Package store keeps named, whole objects in S3, a folder or memory, with the
// conditional writes that let concurrent writers agree.
package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// Errors that every Store reports in the same way.
var (
	ErrNotFound = errors.New("no such object")
	ErrConflict = errors.New("another writer came first")
)

// Store holds objects under slash-separated keys. An object appears whole or
// not at all, and is durable once Put has returned.
type Store interface {
	// Get returns an object and the condition that holds until it changes.
	Get(ctx context.Context, key string) ([]byte, Condition, error)
	// Open streams an object that may be too large for Get.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// GetRange returns one or more bytes of an object. If the object ends
	// before they do, it returns those that there are.
	GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error)
	// Put writes an object if cond holds, and returns ErrConflict otherwise.
	// A write whose reply was lost can conflict with its own retry.
	Put(ctx context.Context, key string, data []byte, cond Condition) error
	// PutFrom is Put for an object that may be too large to hold in memory.
	PutFrom(ctx context.Context, key string, body io.ReadSeeker, cond Condition) error
	// List yields the objects whose keys begin with prefix, in key order.
	// It leaves out a file manager's files; see [IsHidden].
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
	// ListAfter is List from the first key that sorts after the given one.
	ListAfter(ctx context.Context, prefix, after string) iter.Seq2[Object, error]
	// Delete removes an object. Removing a missing one succeeds.
	Delete(ctx context.Context, key string) error
	// String is the store's location, as a user would type it.
	String() string
}

// Object is an entry of a listing.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Condition is what must be true of a key for a Put to it to succeed.
type Condition struct {
	absent  bool
	version string
	sum     string
}

// AndSum adds that the object must arrive with the [Checksum] that its writer
// has taken. S3 then checks the very sum that the archive will rely on, and the
// SDK need take none of its own.
func (c Condition) AndSum(sum string) Condition {
	c.sum = sum
	return c
}

// The conditions that need no earlier Get.
var (
	Always   = Condition{}
	IfAbsent = Condition{absent: true}
)

func (c Condition) always() bool { return !c.absent && c.version == "" }

// holds judges c against an object's version, which is empty if it is absent.
func (c Condition) holds(version string) bool {
	return c.always() || c.version == version
}

// Create writes an object unless its key is taken, and reports success either
// way. It suits keys that determine their content.
func Create(ctx context.Context, s Store, key string, data []byte) error {
	if err := s.Put(ctx, key, data, IfAbsent); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil
}

// KeySet returns the keys that begin with any of some prefixes.
func KeySet(ctx context.Context, s Store, prefixes ...string) (map[string]bool, error) {
	keys := map[string]bool{}
	for _, prefix := range prefixes {
		for o, err := range s.List(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			keys[o.Key] = true
		}
	}
	return keys, nil
}

// Locate names an object the way a user would find it.
func Locate(s Store, key string) string { return s.String() + "/" + key }
