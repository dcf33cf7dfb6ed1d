package prune

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-db/tidemark/internal/capture"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/jobs/snapshot"
	"github.com/tidemark-db/tidemark/internal/journal"
	"github.com/tidemark-db/tidemark/internal/store"
	"github.com/tidemark-db/tidemark/internal/vault"
)

// activity is what a listing shows of one folder.
type activity struct {
	heard    time.Time // its latest write
	pinned   time.Time // zero unless it is the state of a job that reads the archive
	manifest bool
}

// listFolders sums up each folder directly under a prefix, by its name.
func listFolders(ctx context.Context, s store.Store, prefix string) (map[string]activity, error) {
	folders := map[string]activity{}
	for o, err := range s.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		id, name, inFolder := strings.Cut(strings.TrimPrefix(o.Key, prefix), "/")
		if !inFolder {
			continue
		}
		f := folders[id]
		if o.Modified.After(f.heard) {
			f.heard = o.Modified
		}
		if name == vault.PinName {
			f.pinned = o.Modified
		}
		f.manifest = f.manifest || name == vault.ManifestName
		folders[id] = f
	}
	return folders, nil
}

func (s *sweeper) list(ctx context.Context, prefix string) (objects []store.Object, err error) {
	for o, err := range s.archive.Store.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// remove deletes a folder: the object named first before the rest, and the one
// named last after them.
func (s *sweeper) remove(ctx context.Context, folder, first, last string) error {
	objects, err := s.list(ctx, folder)
	if err != nil {
		return err
	}
	var turns [3][]store.Object
	for _, o := range objects {
		turn := 1
		switch strings.TrimPrefix(o.Key, folder) {
		case first:
			turn = 0
		case last:
			turn = 2
		}
		turns[turn] = append(turns[turn], o)
	}
	for _, turn := range turns {
		if err := s.discard(ctx, turn...); err != nil {
			return err
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// removeJob leaves the plan for last, so that no new plan ever finds the old
// one's progress.
func (s *sweeper) removeJob(ctx context.Context, id string) error {
	return s.remove(ctx, job.StatePrefix(id), "", planKey)
}

func (s *sweeper) ripeSnapshots() (ids []string) {
	for _, r := range s.head.Retired {
		if s.ripe(r) {
			ids = append(ids, r.Snapshots...)
		}
	}
	return ids
}

// snapshots deletes only what the head says is retired. A folder that it has
// never heard of may be all that is left of a head that was put back.
func (s *sweeper) snapshots(ctx context.Context) error {
	for _, id := range s.ripeSnapshots() {
		if err := s.removeJob(ctx, id); err != nil {
			return err
		}
		if err := s.remove(ctx, vault.KindSnapshot.Folder(id), vault.ManifestName, ""); err != nil {
			return err
		}
	}
	return nil
}

// lastHeard returns the latest write to a folder or by the job of its name.
func (s *sweeper) lastHeard(id string, f activity) time.Time {
	return slices.MaxFunc([]time.Time{f.heard, s.jobs[id].heard}, time.Time.Compare)
}

// extracts go when they have been out of the window for the grace period, or
// were abandoned unfinished. No head names them, so age is all there is to go by.
func (s *sweeper) extracts(ctx context.Context) error {
	folders, err := listFolders(ctx, s.archive.Store, vault.KindExtract.Prefix())
	if err != nil {
		return err
	}
	old := s.KeepFrom.Add(-s.now.Sub(s.horizon))
	for id, f := range folders {
		if heard := s.lastHeard(id, f); f.manifest && heard.Before(old) || !f.manifest && s.abandoned(heard) {
			if err := s.removeJob(ctx, id); err != nil {
				return err
			}
			if err := s.remove(ctx, vault.KindExtract.Folder(id), vault.ManifestName, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// journals outlast a short window, since one may belong to a job that can still
// be resumed or rolled back.
func (s *sweeper) journals(ctx context.Context) error {
	folders, err := listFolders(ctx, s.archive.Store, journal.Prefix)
	if err != nil {
		return err
	}
	for id, f := range folders {
		if heard := s.lastHeard(id, f); heard.Before(s.KeepFrom) && s.abandoned(heard) {
			if err := s.remove(ctx, journal.Prefix+id+"/", journal.HeaderKey, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// jobStates clears the jobs that have finished or been abandoned. That of an
// unfinished or a retired snapshot goes with its data.
func (s *sweeper) jobStates(ctx context.Context) error {
	retired := s.ripeSnapshots()
	for id, j := range s.jobs {
		pending := slices.ContainsFunc(s.head.Pending, func(p vault.Pending) bool { return p.ID == id })
		if s.abandoned(j.heard) && !pending && !slices.Contains(retired, id) {
			if err := s.removeJob(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// hints clears small records whose absence only means "nothing so far": the
// trigger's bookmarks in shards that have expired, and the ids of old extracts.
func (s *sweeper) hints(ctx context.Context) error {
	const shardLife = 2 * 24 * time.Hour
	if err := s.each(ctx, capture.BookmarkPrefix, func(o store.Object) bool { return s.now.Sub(o.Modified) > shardLife }); err != nil {
		return err
	}
	return s.each(ctx, snapshot.ExtractIDsPrefix, func(o store.Object) bool { return s.abandoned(o.Modified) && o.Modified.Before(s.KeepFrom) })
}
