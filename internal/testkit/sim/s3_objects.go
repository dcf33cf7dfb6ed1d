package sim

import (
	"cmp"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	checksumHeader = "X-Amz-Checksum-Crc32"
	maxListedKeys  = 1000
)

func noSuchKey() error {
	return refusal(http.StatusNotFound, "NoSuchKey", "The specified key does not exist.")
}

func preconditionFailed() error {
	return refusal(http.StatusPreconditionFailed, "PreconditionFailed", "At least one of the pre-conditions you specified did not hold")
}

func sameETag(a, b string) bool { return strings.Trim(a, `"`) == strings.Trim(b, `"`) }

// checkConditions evaluates If-Match and "If-None-Match: *" against an object, which may be nil.
func (r *s3Request) checkConditions(current *blob) error {
	switch match := r.header.Get("If-Match"); {
	case match != "" && current == nil:
		return noSuchKey()
	case match != "" && !sameETag(match, current.etag), r.header.Get("If-None-Match") == "*" && current != nil:
		return preconditionFailed()
	}
	return nil
}

// receive returns the request's body, if it matches the checksum sent with it.
func (r *s3Request) receive(b *Bucket) (*blob, error) {
	o := b.aws.newBlob(r.body, r.header)
	if cmp.Or(r.header.Get(checksumHeader), o.checksum) != o.checksum {
		return nil, refusal(http.StatusBadRequest, "BadDigest", "The CRC32 you specified did not match the calculated checksum.")
	}
	return o, nil
}

func (o *blob) storedReply() reply {
	return reply{status: http.StatusOK, header: http.Header{"Etag": {o.etag}, checksumHeader: {o.checksum}}}
}

func (r *s3Request) putObject(b *Bucket) (reply, error) {
	o, err := r.receive(b)
	if err := cmp.Or(err, r.checkConditions(b.objects[r.key])); err != nil {
		return reply{}, err
	}
	b.put(r.key, o)
	return o.storedReply(), nil
}

func (r *s3Request) getObject(b *Bucket) (reply, error) {
	o := b.objects[r.key]
	if o == nil {
		return reply{}, noSuchKey()
	}
	if err := r.checkConditions(o); err != nil {
		return reply{}, err
	}
	answer := reply{status: http.StatusOK, header: o.header.Clone(), body: o.data}
	answer.header.Set("Etag", o.etag)
	answer.header.Set("Last-Modified", o.modified.Format(http.TimeFormat))
	if sameETag(r.header.Get("If-None-Match"), o.etag) {
		return reply{status: http.StatusNotModified, header: answer.header}, nil
	}
	if wanted := r.header.Get("Range"); wanted != "" {
		from, to := byteRange(wanted, len(o.data))
		if from >= to {
			return reply{}, refusal(http.StatusRequestedRangeNotSatisfiable, "InvalidRange", "The requested range is not satisfiable")
		}
		answer.status, answer.body = http.StatusPartialContent, o.data[from:to]
		answer.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, to-1, len(o.data)))
	} else if r.header.Get("X-Amz-Checksum-Mode") == "ENABLED" {
		answer.header.Set(checksumHeader, o.checksum)
	}
	answer.header.Set("Content-Length", strconv.Itoa(len(answer.body)))
	if r.method == http.MethodHead {
		answer.body = nil
	}
	return answer, nil
}

// byteRange returns the half-open range that a Range header selects.
func byteRange(header string, size int) (from, to int) {
	firstText, lastText, _ := strings.Cut(strings.TrimPrefix(header, "bytes="), "-")
	first, firstErr := strconv.Atoi(firstText)
	last, lastErr := strconv.Atoi(lastText)
	switch {
	case firstErr != nil:
		return max(size-last, 0), size
	case lastErr != nil:
		return first, size
	}
	return first, min(last, size-1) + 1
}

func (r *s3Request) deleteObject(b *Bucket) (reply, error) {
	if err := r.checkConditions(b.objects[r.key]); err != nil {
		return reply{}, err
	}
	b.remove(r.key)
	return reply{status: http.StatusNoContent, header: http.Header{}}, nil
}

func (r *s3Request) deleteObjects(b *Bucket) (reply, error) {
	type named struct{ Key string }
	var in struct{ Object []named }
	if err := xml.Unmarshal(r.body, &in); err != nil || len(in.Object) == 0 || len(in.Object) > maxListedKeys {
		return reply{}, refusal(http.StatusBadRequest, "MalformedXML", "The XML you provided did not validate against our published schema")
	}
	for _, o := range in.Object {
		b.remove(o.Key)
	}
	return xmlReply("DeleteResult", struct{ Deleted []named }{in.Object}), nil
}

type (
	listing struct {
		Name, Prefix          string
		KeyCount              int
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
		EncodingType          string `xml:",omitempty"`
		Contents              []listedObject
		CommonPrefixes        []listedPrefix
	}
	listedObject struct {
		Key, ETag    string
		Size         int
		LastModified time.Time
	}
	listedPrefix struct{ Prefix string }
)

func (r *s3Request) listObjects(b *Bucket) (reply, error) {
	limit, limitErr := strconv.Atoi(cmp.Or(r.query.Get("max-keys"), strconv.Itoa(maxListedKeys)))
	token, tokenErr := hex.DecodeString(r.query.Get("continuation-token"))
	if err := cmp.Or(limitErr, tokenErr); err != nil {
		return reply{}, refusal(http.StatusBadRequest, "InvalidArgument", "%v", err)
	}
	out := listing{Name: b.Name, Prefix: r.query.Get("prefix")}
	keys, delimiter := b.under(out.Prefix), r.query.Get("delimiter")
	encode := func(key string) string { return key }
	if r.query.Get("encoding-type") == "url" {
		out.EncodingType, encode = "url", url.QueryEscape
	}
	for after := cmp.Or(string(token), r.query.Get("start-after")); ; out.KeyCount++ {
		i, _ := slices.BinarySearch(keys, after+"\x00")
		if i == len(keys) {
			break
		}
		if out.KeyCount >= min(limit, maxListedKeys) {
			out.IsTruncated, out.NextContinuationToken = true, hex.EncodeToString([]byte(after))
			break
		}
		after = keys[i]
		if folder, _, nested := strings.Cut(after[len(out.Prefix):], delimiter); nested && delimiter != "" {
			out.CommonPrefixes = append(out.CommonPrefixes, listedPrefix{encode(out.Prefix + folder + delimiter)})
			after = out.Prefix + folder + delimiter + "\xff"
		} else {
			o := b.objects[after]
			out.Contents = append(out.Contents, listedObject{encode(after), o.etag, len(o.data), o.modified})
		}
	}
	return xmlReply("ListBucketResult", out), nil
}
