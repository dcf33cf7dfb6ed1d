// Package imports is the job that loads files into a table that exists. Where a
// key occurs more than once, its last record in the last file wins, unless the
// records say when they were written.
package imports

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"iter"
	"path/filepath"
	"strings"

	"github.com/tidemark-db/tidemark/internal/archive/replay"
	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/dynamo/table"
	"github.com/tidemark-db/tidemark/internal/dynamo/writer"
	"github.com/tidemark-db/tidemark/internal/formats/decode"
	"github.com/tidemark-db/tidemark/internal/job"
	"github.com/tidemark-db/tidemark/internal/job/shuffle"
	"github.com/tidemark-db/tidemark/internal/ops/load"
	"github.com/tidemark-db/tidemark/pkg/item"
)

// Name is the job's name.
const Name = "import"

// Request is the job's input. Its output is a load.Result.
type Request struct {
	Source      string            `json:"source"`
	Format      string            `json:"format,omitempty"`
	CSVTypes    map[string]string `json:"csvTypes,omitempty"`
	CSVUnescape bool              `json:"csvUnescape,omitempty"`
	SourceTable string            `json:"sourceTable,omitempty"`
	load.Options
}

// New returns the job.
func New(env job.Env) job.Job { return load.New(env, Name, func() load.Input { return &input{} }) }

// input has a part for each file.
type input struct {
	Source  string         `json:"source"`
	Files   []decode.File  `json:"files"`
	Options decode.Options `json:"options"`

	load.Warner `json:"-"`
}

// The first byte of a record, which is followed by an item or a key.
const put, remove = 'p', 'd'

// timed and the eight bytes of a decode.Record's Written may come before that.
const timed = 't'

func (f *input) Prepare(ctx context.Context, env job.Env, name string, request json.RawMessage) (setup load.Setup, err error) {
	var r Request
	if err := job.Decode(request, &r); err != nil {
		return setup, err
	}
	if r.Source == "" {
		return setup, fault.Usagef(`input field "source" is required`)
	}
	if strings.HasPrefix(filepath.ToSlash(r.Journal)+"/", strings.TrimSuffix(filepath.ToSlash(r.Source), "/")+"/") && r.Journal != "" {
		return setup, fault.Usagef("the journal %s is inside the source, and would be read as part of it; put it elsewhere", r.Journal)
	}
	if setup.Table, err = table.Describe(ctx, env.DynamoDB, name); err != nil {
		return setup, err
	}
	keys := load.KeysOf(setup.Table)
	f.Source = r.Source
	f.Options = decode.Options{Key: keys.Key, Indexes: keys.Indexes, Format: r.Format, CSVTypes: r.CSVTypes, CSVUnescape: r.CSVUnescape, SourceTable: r.SourceTable}
	if err := f.Options.Check(); err != nil {
		return setup, err
	}
	if f.Files, err = load.ListFiles(ctx, env.OpenStore, r.Source, setup.Table.Identity); err != nil {
		return setup, err
	}
	setup.Parts = len(f.Files)
	for _, file := range f.Files {
		if file.Compressed() {
			file.Size *= replay.Expansion
		}
		setup.Bytes += file.Size
	}
	return setup, nil
}

func (f *input) Check(ctx context.Context, env job.Env) error {
	return load.CheckFiles(ctx, env, f.Source, f.Files)
}

func (f *input) Read(ctx context.Context, env job.Env, _ writer.Pacer, part int, _ item.Item) iter.Seq2[shuffle.Record, error] {
	file, options := f.Files[part], f.Options
	options.MorePages = part+1 < len(f.Files) && file.Precedes(f.Files[part+1])
	options.Warn = f.Warn
	records := decode.Read(ctx, env.OpenStore, file, options)
	return load.Records(records, f.Options.Key, func(from decode.Record, r *shuffle.Record) (item.Item, error) {
		// Manifests put their files in order. Without them, only the records' own times can.
		if from.Written != 0 && file.Expected == nil {
			f.Warn("no-manifest", file.String()+": this is part of an incremental export without its manifests; "+
				"each key gets its latest change, but a missing file would not be noticed")
			r.Value = binary.BigEndian.AppendUint64(append(r.Value, timed), uint64(from.Written))
		}
		tag := byte(put)
		if from.Delete {
			tag = remove
		}
		r.Value = append(append(r.Value, tag), from.Item...)
		return from.Item, nil
	})
}

func (f *input) Fold(context.Context, job.Env) (load.Fold, error) {
	return &lastWins{key: f.Options.Key}, nil
}

func (f *input) Result(r load.Result) any { return r }

type lastWins struct {
	key     item.Schema
	last    []byte
	written uint64 // of last, if it is timed
}

func (f *lastWins) Add(value []byte) error {
	var written uint64
	if value[0] == timed {
		written, value = binary.BigEndian.Uint64(value[1:]), value[9:]
	}
	if written == 0 || written >= f.written {
		f.last, f.written = append(f.last[:0], value...), written
	}
	return nil
}

func (f *lastWins) End() (w load.Write, _ load.Action, err error) {
	f.written = 0
	if f.last[0] == put {
		w.Item = f.last[1:]
	}
	w.Key, err = f.key.Key(f.last[1:])
	return w, load.Make, err
}
