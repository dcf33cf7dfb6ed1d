package outage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tidemark-db/tidemark/internal/base/fault"
)

const (
	pause         = 5 * time.Second // between two rounds of the SDK's retries
	announceEvery = time.Minute

	// minFailures keeps a jump of the clock between two failures from using up Limit.
	minFailures = 5
)

// Wait is an API option for any of the SDK's clients. Giving it twice is the
// same as giving it once. It puts one step around the SDK's retries, and one inside:
//
//	repeat ─▶ credentials ─▶ the SDK's retries ─▶ signing ─▶ observe ─▶ one attempt
func Wait(stack *middleware.Stack) error {
	const id = "WaitOutOutage"
	if _, present := stack.Finalize.Get(id); present {
		return nil
	}
	c := new(call)
	return errors.Join(
		stack.Finalize.Add(middleware.FinalizeMiddlewareFunc(id, c.repeat), middleware.Before),
		stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc(id, c.observe), middleware.Before),
	)
}

// call is the state of one call. Only an outage's errors count as its failures.
type call struct {
	failures     int
	firstFailure time.Time
}

// repeat starts the SDK's retries again when they have run out during an outage.
// A call that is told never to retry is not repeated either.
func (c *call) repeat(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
	middleware.FinalizeOutput, middleware.Metadata, error,
) {
	p := policyOf(ctx)
	request, ok := in.Request.(*smithyhttp.Request)
	if p == nil || !ok {
		return next.HandleFinalize(ctx, in)
	}
	for {
		before := c.failures
		in.Request = request.Clone()
		out, metadata, err := next.HandleFinalize(ctx, in)
		_, ranOut := errors.AsType[*retry.MaxAttemptsError](err)
		if !ranOut || c.failures == before || errors.Is(err, fault.ErrOutage) {
			return out, metadata, err
		}
		if err := p.Clock.Sleep(ctx, pause); err != nil {
			return out, metadata, &aws.RequestCanceledError{Err: err}
		}
		if err := request.RewindStream(); err != nil {
			return out, metadata, fmt.Errorf("rewind the request to send it again: %w", err)
		}
	}
}

// observe sees how each attempt ends.
func (c *call) observe(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (
	middleware.DeserializeOutput, middleware.Metadata, error,
) {
	out, metadata, err := next.HandleDeserialize(ctx, in)
	p := policyOf(ctx)
	request, ok := in.Request.(*smithyhttp.Request)
	if p == nil || !ok || ctx.Err() != nil {
		return out, metadata, err
	}

	h, unlock := p.hosts.lock(request.URL.Host)
	defer unlock()
	status := statusOf(out)
	// A proxy sends 502 and 504 for an address that does not exist, too.
	if status != 0 && status != http.StatusBadGateway && status != http.StatusGatewayTimeout {
		h.answered = true
	}
	if isOutage(err, status) {
		return out, metadata, c.failed(ctx, p, h, err)
	}
	h.givenUp = false
	return out, metadata, err
}

// failed counts a failure, and returns it marked with whether to try again.
func (c *call) failed(ctx context.Context, p *Policy, h *host, err error) error {
	now := p.Clock.Now()
	if c.failures == 0 {
		c.firstFailure = now
	}
	c.failures++
	waited := now.Sub(c.firstFailure)

	switch {
	case waited < briefLimit:
	case !p.willWait(ctx, h):
		return givenUp{err}
	case waited >= Limit && c.failures >= minFailures:
		h.givenUp = true
		p.Log.WarnContext(ctx, "giving up on "+middleware.GetServiceID(ctx), "waited", waited.Round(time.Second).String())
		return givenUp{err}
	case now.Sub(h.announced) >= announceEvery:
		h.announced = now
		p.Log.WarnContext(ctx, "waiting for "+middleware.GetServiceID(ctx)+" to recover",
			"waited", waited.Round(time.Second).String(), "limit", Limit.String(), "cause", cause(err))
	}
	return fault.Retryable(err)
}

// cause returns a failure without the request ids that the SDK puts around it.
func cause(err error) string {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Err != nil {
		err = response.Err
	}
	return err.Error()
}

// statusOf returns an answer's HTTP status, or zero if none came.
func statusOf(out middleware.DeserializeOutput) int {
	if response, ok := out.RawResponse.(*smithyhttp.Response); ok && response != nil && response.Response != nil {
		return response.StatusCode
	}
	return 0
}

// isOutage reports whether an attempt met a server error or a broken connection.
func isOutage(err error, status int) bool {
	if err == nil {
		return false
	}
	if _, refused := errors.AsType[smithy.APIError](err); refused && status/100 == 4 {
		return false
	}
	// The SDK retries neither of these. A machine that has lost its network may
	// be told that a name does not exist.
	_, unresolved := errors.AsType[*net.DNSError](err)
	return unresolved || errors.Is(err, io.ErrUnexpectedEOF) || fault.Transient(err)
}

// givenUp is a failure that ends the SDK's retries.
type givenUp struct{ error }

func (e givenUp) Unwrap() error      { return e.error }
func (givenUp) Is(target error) bool { return target == fault.ErrOutage }
func (givenUp) RetryableError() bool { return false }
