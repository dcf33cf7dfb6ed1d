// Package stall cuts off a call to AWS that has stopped moving, with an error
// that the SDK retries.
//
// Only time spent waiting for the other side counts, and each piece of a body
// that is sent or received starts the count again. So neither a slow transfer
// nor a caller that pauses between its reads is a stall.
//
// The SDK's own read timeout would not do. It also runs while a request is being
// sent, and only the code that builds a client can turn it on.
package stall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tidemark-db/tidemark/internal/base/fault"
)

// Limit is how long a call may make no progress.
const Limit = 30 * time.Second

// The operating system takes the end of an upload into its buffer, where its
// progress cannot be seen. On a very slow line that looks like a stall, and
// would look like one on every retry. So each stall of a call adds the time in
// which a full buffer leaves at slowestUpload to the limit of its next attempt.
const (
	sendBuffer    = 4 << 20  // bytes
	slowestUpload = 64 << 10 // bytes a second
)

// ErrStalled is the error of an attempt, or of a read, that was cut off.
var ErrStalled = fault.Retryable(fmt.Errorf("the connection made no progress for %s", Limit))

// Guard is an API option for any of the SDK's clients or calls. Giving it
// twice is the same as giving it once.
func Guard(stack *middleware.Stack) error {
	g := new(guard)
	if _, present := stack.Deserialize.Get(g.ID()); present {
		return nil
	}
	return stack.Deserialize.Add(g, middleware.After)
}

// guard watches the attempts of one call.
type guard struct {
	extra time.Duration // see sendBuffer
}

func (*guard) ID() string { return "StallGuard" }

func (g *guard) HandleDeserialize(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (
	out middleware.DeserializeOutput, metadata middleware.Metadata, err error,
) {
	request, ok := in.Request.(*smithyhttp.Request)
	if !ok {
		return out, metadata, fmt.Errorf("unexpected request type %T", in.Request)
	}
	w := newWatchdog(ctx, Limit+g.extra)
	if stream := request.GetStream(); stream != nil {
		if in.Request, err = request.SetStream(upload{stream, w}); err != nil {
			w.close()
			return out, metadata, err
		}
	}

	out, metadata, err = next.HandleDeserialize(w.ctx, in)
	w.answered.Store(true)
	w.timer.Stop()

	if response, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil {
		response.Body = answer{response.Body, w}
		return out, metadata, nil
	}
	if err != nil && w.fired() {
		g.extra += time.Duration(min(max(request.ContentLength, 0), sendBuffer)/slowestUpload) * time.Second
		err = ErrStalled
	}
	w.close()
	return out, metadata, err
}

// watchdog ends the context of one attempt when its timer runs out.
type watchdog struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	limit    time.Duration
	timer    *time.Timer
	answered atomic.Bool
}

func newWatchdog(ctx context.Context, limit time.Duration) *watchdog {
	w := &watchdog{limit: limit}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(limit, func() { w.cancel(ErrStalled) })
	return w
}

func (w *watchdog) fired() bool { return errors.Is(context.Cause(w.ctx), ErrStalled) }

func (w *watchdog) close() {
	w.timer.Stop()
	w.cancel(nil)
}

// upload is a request's body. The transport reads more of it whenever it has
// sent what it read before, and may go on after an early answer.
type upload struct {
	body     io.Reader
	watchdog *watchdog
}

func (u upload) Read(p []byte) (int, error) {
	if !u.watchdog.answered.Load() {
		u.watchdog.timer.Reset(u.watchdog.limit)
	}
	return u.body.Read(p)
}

// answer is a response's body. The timer runs only during a Read.
type answer struct {
	body     io.ReadCloser
	watchdog *watchdog
}

func (a answer) Read(p []byte) (int, error) {
	a.watchdog.timer.Reset(Limit)
	n, err := a.body.Read(p)
	a.watchdog.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) && a.watchdog.fired() {
		err = ErrStalled
	}
	return n, err
}

func (a answer) Close() error {
	defer a.watchdog.close()
	return a.body.Close()
}
