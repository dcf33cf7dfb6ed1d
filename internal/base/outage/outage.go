// Package outage makes calls to AWS wait out server errors and broken
// connections that outlast the SDK's own retries. The wait is inside the call,
// so its caller loses no work and needs no loop of its own.
//
// A call waits if its client has the option [Wait] and its context comes from
// [WithPolicy]. Throttling is no outage, and is left to the caller.
package outage

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tidemark-db/tidemark/internal/base/clock"
	"github.com/tidemark-db/tidemark/internal/base/stall"
)

const (
	// Limit is how long a call goes on failing before it gives up.
	Limit = 6 * time.Minute

	// briefLimit takes Limit's place when waiting is of no use; see Policy.willWait.
	briefLimit = 5 * time.Second

	// deadlineReserve is the time before a deadline at which waiting ends. It
	// lets one more attempt stall, and a function still report its error.
	deadlineReserve = stall.Limit + 15*time.Second
)

// Policy says how calls wait.
type Policy struct {
	Clock clock.Clock
	// Log hears that a call is waiting. If nil, it is the log of the Policy
	// that the context already has, if any.
	Log *slog.Logger
	// TrustEndpoints says that no person has typed the endpoints, so a call
	// waits even for one that has never answered.
	TrustEndpoints bool

	hosts *hosts
}

type policyKey struct{}

// WithPolicy returns a context whose calls wait out outages. If ctx has
// a Policy already, what that knows about the endpoints carries over.
func WithPolicy(ctx context.Context, p Policy) context.Context {
	outer := policyOf(ctx)
	if outer == nil {
		outer = &Policy{Log: slog.New(slog.DiscardHandler), hosts: &hosts{byName: map[string]*host{}}}
	}
	p.Log, p.hosts = cmp.Or(p.Log, outer.Log), outer.hosts
	return context.WithValue(ctx, policyKey{}, &p)
}

func policyOf(ctx context.Context) *Policy {
	p, _ := ctx.Value(policyKey{}).(*Policy)
	return p
}

// hosts is what the calls of one command or invocation know about their endpoints.
type hosts struct {
	mu     sync.Mutex
	byName map[string]*host
}

type host struct {
	answered  bool      // at some time, so its address is right
	givenUp   bool      // by a call, and none has succeeded since
	announced time.Time // when the log last heard that calls are waiting
}

// lock returns a host, which the caller has to itself until it calls unlock.
func (h *hosts) lock(name string) (_ *host, unlock func()) {
	h.mu.Lock()
	if h.byName[name] == nil {
		h.byName[name] = new(host)
	}
	return h.byName[name], h.mu.Unlock
}

// willWait reports whether a failing call should wait for a host. It should not if:
//
//   - the host has never answered, since its address is probably wrong;
//   - another call has waited in vain, or each call of a clean-up would wait again;
//   - the context's deadline is near.
func (p *Policy) willWait(ctx context.Context, h *host) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < deadlineReserve {
		return false
	}
	return (h.answered || p.TrustEndpoints) && !h.givenUp
}
