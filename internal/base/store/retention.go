package store

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

// Retention is what a bucket keeps of an object that is deleted or overwritten.
type Retention struct {
	Unknown   bool // its settings could not be read
	Versioned bool // now or ever
	Locked    bool // Object Lock is on, so that a delete only adds a marker
	// ExpiryDays is when a lifecycle rule deletes an old version. It is zero if none surely does, as under a lock.
	ExpiryDays int
}

// Retention reads the bucket's settings.
func (s *S3) Retention(ctx context.Context) (r Retention) {
	versioning, err := s.client.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: &s.bucket})
	if err != nil || versioning.Status == "" {
		return Retention{Unknown: err != nil}
	}
	lock, err := s.client.GetObjectLockConfiguration(ctx, &s3.GetObjectLockConfigurationInput{Bucket: &s.bucket})
	if refusal, ok := errors.AsType[smithy.APIError](err); err != nil && (!ok || refusal.ErrorCode() != "ObjectLockConfigurationNotFoundError") {
		return Retention{Unknown: true}
	}
	r.Versioned = true
	r.Locked = err == nil && lock.ObjectLockConfiguration != nil && lock.ObjectLockConfiguration.ObjectLockEnabled == types.ObjectLockEnabledEnabled
	if lifecycle, err := s.client.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: &s.bucket}); err == nil && !r.Locked {
		for _, rule := range lifecycle.Rules {
			if days := s.expiryDays(rule); days > 0 && (r.ExpiryDays == 0 || days < r.ExpiryDays) {
				r.ExpiryDays = days
			}
		}
	}
	return r
}

// expiryDays returns zero unless a rule deletes every old version under the store's prefix.
func (s *S3) expiryDays(rule types.LifecycleRule) int {
	expiry, prefix := rule.NoncurrentVersionExpiration, rule.Prefix //nolint:staticcheck // older rules have only this
	if f := rule.Filter; f != nil {
		if f.And != nil || f.Tag != nil || f.ObjectSizeGreaterThan != nil || f.ObjectSizeLessThan != nil {
			return 0
		}
		prefix = f.Prefix
	}
	if rule.Status != types.ExpirationStatusEnabled || expiry == nil || expiry.NewerNoncurrentVersions != nil || !strings.HasPrefix(s.prefix, aws.ToString(prefix)) {
		return 0
	}
	return int(aws.ToInt32(expiry.NoncurrentDays))
}

// ReadFile reads the one object at a location, which is a local file or s3://bucket/key.
func ReadFile(ctx context.Context, open Opener, location string) ([]byte, error) {
	folder, name := filepath.Dir(location), filepath.Base(location)
	if strings.Contains(location, "://") {
		folder, name = path.Split(location)
	}
	s, err := open(ctx, folder)
	if err != nil {
		return nil, err
	}
	data, _, err := s.Get(ctx, name)
	return data, err
}
