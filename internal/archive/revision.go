package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-db/tidemark/internal/base/datafile"
	"github.com/tidemark-db/tidemark/internal/base/seq"
	"github.com/tidemark-db/tidemark/internal/base/store"
)

// This file takes erased items out of a snapshot. Readers that have begun need its
// files to stay, and ImportTable and DuckDB need data/ to hold each item once. So:
//
//  1. Clean versions of the affected files, and a manifest that names them, are
//     stored in a folder of their own: a revision.
//  2. The head points to the revision. From then on no new reader uses the old files.
//  3. After the grace period, the revision is copied over data/ and manifest.json.
//  4. The head points to manifest.json again. A later prune deletes the revision.
//
// An extract has no entry in the head, so there manifest.json itself is the pointer.

// RevisionsFolder holds a snapshot's or an extract's revisions.
const RevisionsFolder = "revisions/"

// RevisionFolder returns the folder, beside manifest.json, of the revision with a name.
// It is empty for no revision.
func RevisionFolder(name string) string {
	if name == "" {
		return ""
	}
	return RevisionsFolder + name + "/"
}

// HomeKey returns where a file of a revision belongs. Any other key stays as it is.
func HomeKey(key string) string {
	folder, rest, inRevision := strings.Cut(key, "/"+RevisionsFolder)
	if _, name, _ := strings.Cut(rest, "/"); inRevision {
		return folder + "/" + name
	}
	return key
}

// WriteRevision stores a revision's manifest: that of m with some files replaced, by
// their numbers. It returns the entry that points to it.
func (a *Archive) WriteRevision(ctx context.Context, m Manifest, name string, replaced map[int]DataFile) (Snapshot, error) {
	files := a.editedFiles(ctx, m, func(f DataFile) DataFile {
		if clean, found := replaced[f.Number]; found {
			return clean
		}
		return f
	})
	revised := m
	revised.Revision = name
	return a.overwriteManifest(ctx, revised, files, store.IfAbsent)
}

// editedFiles yields a manifest's files as edit makes them, with the keys that a manifest gives them.
func (a *Archive) editedFiles(ctx context.Context, m Manifest, edit func(DataFile) DataFile) iter.Seq2[DataFile, error] {
	return seq.Map(a.DataFiles(ctx, m), func(f DataFile) (DataFile, error) {
		f = edit(f)
		f.Key = strings.TrimPrefix(f.Key, m.Folder())
		return f, nil
	})
}

// overwriteManifest stores a manifest with the totals of its files, where its Revision says.
func (a *Archive) overwriteManifest(ctx context.Context, m Manifest, files iter.Seq2[DataFile, error], when store.Condition) (Snapshot, error) {
	totals, err := Sum(files)
	if err != nil {
		return Snapshot{}, err
	}
	key, revision := m.key(), m.Revision
	m.Items, m.Bytes, m.Files, m.Revision = totals.Items, totals.Bytes, FileList{}, ""
	if err := writeManifest(ctx, a.Store, key, m, files, when); err != nil {
		return Snapshot{}, err
	}
	stored, sum, err := a.readManifest(ctx, key)
	stored.Revision = revision
	return stored.entry(sum), err
}

// PointTo makes the head's entry for a snapshot that of another manifest of it, unless
// someone has changed that entry. It retires what the old one alone named.
func (h *Head) PointTo(now time.Time, old, next Snapshot) {
	i := slices.IndexFunc(h.Snapshots, old.sameManifest)
	if i < 0 {
		return
	}
	s := &h.Snapshots[i]
	s.Items, s.Bytes, s.Manifest, s.Revision, s.ErasuresInPlace = next.Items, next.Bytes, next.Manifest, next.Revision, 0
	if s.Revision != "" {
		s.ErasuresInPlace = s.Erasures
	}
	s.Erasures = max(s.Erasures, next.Erasures)
	if next.Revision != old.Revision {
		h.Retired = append(h.Retired, Retired{At: now.UTC(), Revised: old.ID + "/" + old.Revision})
	}
}

func (s Snapshot) sameManifest(other Snapshot) bool {
	return s.ID == other.ID && s.Manifest == other.Manifest && s.Revision == other.Revision
}

// ErrRevisionGone reports a revision that another prune has finished with.
var ErrRevisionGone = errors.New("another prune has put the revision in place")

// PutInPlace copies a revision's files and then its manifest to where they belong, and
// returns the entry that points there. A call goes on where the last one stopped, and
// asks goOn after each file. isCurrent says whether the revision is still in use:
//
//  1. Prune A reads data/x, and is held up.
//  2. Prune B puts this revision in place, and then a later one.
//  3. A's write is conditional on what it read, so it does not bring the older file back.
func (a *Archive) PutInPlace(ctx context.Context, m Manifest, isCurrent func() error, goOn func() error) (Snapshot, error) {
	replace := func(key string, data []byte) error {
		old, unchanged, err := a.Store.Get(ctx, key)
		if errors.Is(err, store.ErrNotFound) {
			unchanged, err = store.IfAbsent, nil
		}
		if err != nil || bytes.Equal(old, data) {
			return err
		}
		if err := isCurrent(); err != nil {
			return err
		}
		if err := a.Store.Put(ctx, key, data, unchanged); !errors.Is(err, store.ErrConflict) {
			return err
		}
		return ErrRevisionGone
	}
	for f, err := range a.DataFiles(ctx, m) {
		if err == nil && f.Key != HomeKey(f.Key) {
			err = a.putFileInPlace(ctx, f, replace, goOn)
		}
		if err != nil {
			return Snapshot{}, err
		}
	}
	home := m
	home.Revision = ""
	_, unchanged, err := a.Store.Get(ctx, home.key())
	if errors.Is(err, store.ErrNotFound) {
		unchanged, err = store.IfAbsent, nil
	}
	if err == nil {
		err = isCurrent()
	}
	if err != nil {
		return Snapshot{}, err
	}
	return a.overwriteManifest(ctx, home, a.editedFiles(ctx, m, atHome), unchanged)
}

func atHome(f DataFile) DataFile {
	f.Key = HomeKey(f.Key)
	return f
}

// putFileInPlace leaves a mark beside the revision's file, so that a later call need not read it again.
func (a *Archive) putFileInPlace(ctx context.Context, f DataFile, replace func(key string, data []byte) error, goOn func() error) error {
	mark := f.Key + ".placed"
	if _, _, err := a.Store.Get(ctx, mark); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	file, err := datafile.Fetch(ctx, a.Store, f.File)
	if err == nil {
		err = replace(HomeKey(f.Key), file.Data)
	}
	if err != nil {
		return err
	}
	index, _, err := a.Store.Get(ctx, BlockIndexKey(f.Key))
	if err == nil {
		err = replace(HomeKey(BlockIndexKey(f.Key)), index)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) { // a scanned file has none
		return err
	}
	if err := store.Create(ctx, a.Store, mark, nil); err != nil {
		return err
	}
	return goOn()
}

// PointManifestTo is PointTo for an extract, or for a snapshot that no head names.
// It replaces manifest.json by a revision's manifest.
func (a *Archive) PointManifestTo(ctx context.Context, old Manifest, oldSum string, next Snapshot) error {
	stored, unchanged, err := a.Store.Get(ctx, old.key())
	if err != nil || store.Checksum(stored) != oldSum {
		return err
	}
	revised, _, err := a.Store.Get(ctx, old.Folder()+RevisionFolder(next.Revision)+ManifestName)
	if err == nil {
		err = a.Store.Put(ctx, old.key(), revised, unchanged)
	}
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("%s %s: %w", old.Kind, old.ID, err)
	}
	return nil
}

// FilesHoldErased reports whether the data/ of a snapshot or an extract may hold erased items.
func (a *Archive) FilesHoldErased(ctx context.Context, kind Kind, id string) (bool, error) {
	erasures, err := a.Erasures(ctx)
	if err != nil || erasures.Count() == 0 {
		return false, err
	}
	head, err := a.Head(ctx)
	if err != nil {
		return false, err
	}
	entry, inHead := head.Snapshot(id)
	if !inHead || kind != KindSnapshot {
		if entry, _, err = a.FindCopy(ctx, kind, id); errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
	}
	return entry.CleanThrough() < erasures.Count(), err
}
