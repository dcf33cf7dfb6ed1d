package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidemark-db/tidemark/internal/base/fault"
)

// A record is a JSON value stored with its own checksum, so that damage to
// state which nothing else names is still found.
type record struct {
	SHA256 string          `json:"sha256"`
	Value  json.RawMessage `json:"value"`
}

// maxRaces is how often Update may lose to other writers before it gives up.
const maxRaces = 50

// Checksum returns the SHA-256 of data in hexadecimal.
func Checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Seal returns the bytes of the record that holds value.
func Seal(value any) ([]byte, error) {
	body, err := json.Marshal(value)
	return fmt.Appendf(nil, "{\"sha256\":%q,\"value\":%s}\n", Checksum(body), body), err
}

// Unseal checks a record's bytes and decodes its value.
func Unseal(data []byte, value any) error {
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return errors.New("it is not a whole JSON record")
	}
	if Checksum(r.Value) != r.SHA256 {
		return errors.New("its checksum does not match")
	}
	return json.Unmarshal(r.Value, value)
}

func load[T any](ctx context.Context, s Store, key string) (value T, data []byte, cond Condition, err error) {
	if data, cond, err = s.Get(ctx, key); err != nil {
		return value, nil, IfAbsent, err
	}
	if err := Unseal(data, &value); err != nil {
		return value, nil, cond, fault.Damagef("%s is damaged: %w; put back an earlier version of it", Locate(s, key), err)
	}
	return value, data, cond, nil
}

// Load reads a record. A missing one is ErrNotFound; a damaged one never is.
func Load[T any](ctx context.Context, s Store, key string) (T, error) {
	value, _, _, err := load[T](ctx, s, key)
	return value, err
}

// LoadOrZero is Load for a record that need not exist. A missing one is T's zero value.
func LoadOrZero[T any](ctx context.Context, s Store, key string) (T, error) {
	value, err := Load[T](ctx, s, key)
	if errors.Is(err, ErrNotFound) {
		return value, nil
	}
	return value, err
}

// Save writes a record over whatever stands at key.
func Save(ctx context.Context, s Store, key string, value any) error {
	data, err := Seal(value)
	if err != nil {
		return err
	}
	return s.Put(ctx, key, data, Always)
}

// PutOrGet stores value as the record at key unless there is one already, and
// returns whichever stands. Every racer and retry thus goes on with the same value.
func PutOrGet[T any](ctx context.Context, s Store, key string, value T) (T, error) {
	data, err := Seal(value)
	if err == nil {
		err = s.Put(ctx, key, data, IfAbsent)
	}
	if errors.Is(err, ErrConflict) {
		return Load[T](ctx, s, key)
	}
	return value, err
}

// Update applies change to the record at key, or to T's zero value if there is
// none, and stores the result unless nothing changed. When another writer
// comes first it starts over. A lost reply looks the same, so change must be
// safe to apply to its own result.
func Update[T any](ctx context.Context, s Store, key string, change func(value *T, found bool) error) (T, error) {
	var written []byte
	for races := 0; ; races++ {
		value, before, cond, err := load[T](ctx, s, key)
		found := err == nil
		switch {
		case !found && !errors.Is(err, ErrNotFound):
			return value, err
		case found && bytes.Equal(before, written):
			return value, nil
		case races == maxRaces:
			return value, fault.NotYetf("%s keeps changing under other writers; try again", Locate(s, key))
		}
		if err := change(&value, found); err != nil {
			return value, err
		}
		if written, err = Seal(value); err != nil || bytes.Equal(before, written) {
			return value, err
		}
		if err := s.Put(ctx, key, written, cond); !errors.Is(err, ErrConflict) {
			return value, err
		}
	}
}
