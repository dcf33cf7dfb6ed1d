package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// A Browser is a Store that can list one folder without the folders inside it.
// Every store that an [Opener] returns is one.
type Browser interface {
	// Browse returns the sorted names in a folder, which is "" or ends in a slash.
	// So does the name of a folder inside it. Hidden names are included. Browse
	// stops once it has read limit names, and reports whether there are more.
	Browse(ctx context.Context, folder string, limit int) (names []string, more bool, err error)
}

// Browse implements Browser.
func (s *S3) Browse(ctx context.Context, folder string, limit int) (names []string, more bool, _ error) {
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{
		Bucket: &s.bucket, Prefix: new(s.prefix + folder), Delimiter: new("/"),
		EncodingType: types.EncodingTypeUrl, // XML cannot carry a name that has a control character
	})
	for pages.HasMorePages() && len(names) < limit {
		page, err := pages.NextPage(ctx, cutOffStalls)
		if err != nil {
			return nil, false, s.explain(folder, err)
		}
		add := func(key string) {
			if decoded, err := url.QueryUnescape(key); err == nil && page.EncodingType == types.EncodingTypeUrl {
				key = decoded
			}
			names = append(names, strings.TrimPrefix(key, s.prefix+folder))
		}
		for _, o := range page.Contents {
			add(aws.ToString(o.Key))
		}
		for _, p := range page.CommonPrefixes {
			add(aws.ToString(p.Prefix))
		}
	}
	slices.Sort(names)
	// The empty name is the console's stand-in for the folder itself.
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), pages.HasMorePages(), nil
}

// Browse implements Browser. A link to a folder counts as a folder.
func (d *Dir) Browse(_ context.Context, folder string, limit int) (names []string, more bool, _ error) {
	f, err := os.Open(filepath.Join(d.root, folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer f.Close()
	read, err := f.Readdirnames(limit + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	for _, name := range read[:min(limit, len(read))] {
		if info, err := os.Stat(filepath.Join(f.Name(), name)); err == nil && info.IsDir() {
			name += "/"
		}
		if name != scratch+"/" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, len(read) > limit, nil
}
