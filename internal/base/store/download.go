package store

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"

	"github.com/tidemark-db/tidemark/internal/base/fault"
	"github.com/tidemark-db/tidemark/internal/base/stall"
)

// cutOffStalls is a per-call option for the calls that pkg/archive makes with
// its user's client.
func cutOffStalls(o *s3.Options) { o.APIOptions = append(o.APIOptions, stall.Guard) }

// withinAttempt is an option that makes read a part of each attempt at a
// GetObject. Left alone, the SDK retries a request only until its answer begins.
func withinAttempt(read func(*s3.GetObjectOutput) error) func(*s3.Options) {
	receive := func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (
		middleware.DeserializeOutput, middleware.Metadata, error,
	) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		object, ok := out.Result.(*s3.GetObjectOutput)
		if err != nil || !ok {
			return out, metadata, err
		}
		if err = read(object); err != nil {
			_ = object.Body.Close()
			err = cmp.Or(ctx.Err(), fault.Retryable(err))
		}
		return out, metadata, err
	}
	return func(o *s3.Options) {
		cutOffStalls(o)
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			return stack.Deserialize.Insert(middleware.DeserializeMiddlewareFunc("ReadBody", receive), "OperationDeserializer", middleware.Before)
		})
	}
}

// awaitFirstByte fails unless a body begins to arrive, or is empty.
func awaitFirstByte(out *s3.GetObjectOutput) error {
	body := bufio.NewReader(out.Body)
	if _, err := body.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	out.Body = struct {
		io.Reader
		io.Closer
	}{body, out.Body}
	return nil
}

// download is an object's body that picks up where a broken connection left it.
// Every connection yields at least one byte, so a download cannot go on for ever.
type download struct {
	fetch func(from int64, etag *string) (*s3.GetObjectOutput, error)

	body       io.ReadCloser
	etag       *string
	read, size int64
}

func (d *download) connect() error {
	out, err := d.fetch(d.read, d.etag)
	if err != nil {
		return err
	}
	d.body, d.etag, d.size = out.Body, out.ETag, d.read+aws.ToInt64(out.ContentLength)
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	d.read += int64(n)
	// An error after the last byte is the SDK's verdict on the checksum.
	if err == nil || errors.Is(err, io.EOF) || d.read == d.size {
		return n, err
	}
	_ = d.body.Close()
	return n, d.connect()
}

func (d *download) Close() error { return d.body.Close() }
