package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/tidemark-db/tidemark/internal/base/datafile"
	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/base/store"
	"github.com/tidemark-db/tidemark/internal/dynamo/table"
)

// Kind says whether a read of the table can be the base of a restore.
type Kind string

// The kinds of read.
const (
	KindSnapshot Kind = "snapshot" // whole and consistent
	KindExtract  Kind = "extract"  // filtered, projected, an index, a query, or eventually consistent
)

// Prefix returns what the keys of all snapshots, or of all extracts, begin with.
func (k Kind) Prefix() string { return string(k) + "s/" }

// Folder returns the prefix of a snapshot's or an extract's objects.
func (k Kind) Folder(id string) string { return k.Prefix() + id + "/" }

// MethodCompact is the method of a snapshot that was made from an earlier one and
// the log. Its items are in the order of their [Position].
const MethodCompact = "compact"

// Manifest describes a snapshot or an extract, and lists its files.
type Manifest struct {
	Format int              `json:"format"`
	ID     string           `json:"id"`
	Kind   Kind             `json:"kind"`
	Method string           `json:"method"`         // "scan", "query" or MethodCompact
	Read   json.RawMessage  `json:"read,omitempty"` // what an extract asked for
	Base   string           `json:"base,omitempty"` // the snapshot that a compaction started from
	Table  table.Definition `json:"table"`

	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	Replay  *Replay   `json:"replay,omitempty"`

	TotalSegments int     `json:"total_segments"`
	Items         int64   `json:"items"`
	Scanned       int64   `json:"scanned"`
	ReadUnits     float64 `json:"read_units"`
	Bytes         int64   `json:"bytes"` // of the files

	// Erasures is the number of the last erasure whose items the files lack.
	Erasures int `json:"erasures,omitempty"`
	// Revision names the revision that this manifest was read from. No stored manifest has it.
	Revision string `json:"revision,omitempty"`

	Files FileList `json:"files,omitzero"`
}

// InKeyOrder reports whether the files, one after the other, hold the items in key order.
func (m Manifest) InKeyOrder() bool { return m.Method == MethodCompact }

// Folder returns the prefix of the manifest and its files.
func (m Manifest) Folder() string { return m.Kind.Folder(m.ID) }

func (m Manifest) key() string { return m.Folder() + RevisionFolder(m.Revision) + ManifestName }

// Totals is the sum of some files.
type Totals struct {
	Items, Bytes int64
	Files        int
}

// Add counts one more file.
func (t *Totals) Add(f datafile.File) {
	t.Items += f.Count
	t.Bytes += f.Bytes
	t.Files++
}

// Sum adds up files.
func Sum(files iter.Seq2[DataFile, error]) (t Totals, _ error) {
	for f, err := range files {
		if err != nil {
			return t, err
		}
		t.Add(f.File)
	}
	return t, nil
}

// Manifest reads a snapshot's manifest, and checks it against the head's entry.
func (a *Archive) Manifest(ctx context.Context, s Snapshot) (Manifest, error) {
	key := KindSnapshot.Folder(s.ID) + RevisionFolder(s.Revision) + ManifestName
	m, sum, err := a.readManifest(ctx, key)
	m.Revision, m.Erasures = s.Revision, max(m.Erasures, s.Erasures)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return m, fault.Damagef("%s is missing", store.Locate(a.Store, key))
	case sum != "" && sum != s.Manifest:
		return m, fault.Damagef("%s is damaged: its checksum does not match", store.Locate(a.Store, key))
	}
	return m, err
}

// FindManifest reads a manifest without the head: an extract's, or that of a
// snapshot that is not entered yet. It returns store.ErrNotFound if there is none.
func (a *Archive) FindManifest(ctx context.Context, kind Kind, id string) (Manifest, error) {
	m, _, err := a.readManifest(ctx, kind.Folder(id)+ManifestName)
	return m, err
}

// FindCopy is FindManifest, and also returns the entry that a head would have.
func (a *Archive) FindCopy(ctx context.Context, kind Kind, id string) (Snapshot, Manifest, error) {
	m, sum, err := a.readManifest(ctx, kind.Folder(id)+ManifestName)
	return m.entry(sum), m, err
}

func (m Manifest) entry(sum string) Snapshot {
	return Snapshot{
		Pending: Pending{ID: m.ID, Started: m.Started, Replay: m.Replay},
		Ended:   m.Ended, Items: m.Items, Bytes: m.Bytes, Manifest: sum, Erasures: m.Erasures, Revision: m.Revision,
	}
}

func (a *Archive) readManifest(ctx context.Context, key string) (m Manifest, sum string, err error) {
	body, err := a.Store.Open(ctx, key)
	if err != nil {
		return m, "", err
	}
	defer body.Close()
	return decodeManifest(store.Locate(a.Store, key), body, pageFiles)
}

// ParseManifest reads a manifest that is in memory, and returns its files with
// the keys that it gives them. The location is for errors.
func ParseManifest(location string, data []byte) (m Manifest, files []datafile.File, err error) {
	if m, _, err = decodeManifest(location, bytes.NewReader(data), math.MaxInt); err != nil {
		return m, nil, err
	}
	for _, f := range m.Files.held {
		files = append(files, f.File)
	}
	return m, files, nil
}

// putOrGetManifest stores a manifest unless its id has one, and returns the one
// that is stored. The files must add up to m's totals.
func (a *Archive) putOrGetManifest(ctx context.Context, m Manifest, files iter.Seq2[DataFile, error]) (stored Manifest, sum string, err error) {
	key := m.Folder() + ManifestName
	if stored, sum, err = a.readManifest(ctx, key); !errors.Is(err, store.ErrNotFound) {
		return stored, sum, err
	}
	m.Format, m.Files = Format, FileList{}
	if err := WriteManifest(ctx, a.Store, key, m, files); err != nil {
		return m, "", err
	}
	return a.readManifest(ctx, key)
}
