// Package fault sorts errors by what their reader should do next. The command
// line turns a Kind into an exit code, and the functions turn Transient into
// an error name that the state machine retries.
package fault

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
)

// Kind is a class of error. Its value is the command line's exit code.
type Kind int

// The kinds of error.
const (
	Failed Kind = iota + 1 // anything not listed below
	Usage                  // wrong usage or bad input
	Damage                 // a gap, damage or a difference was found
	NotYet                 // past the tidemark, or lagging: worth trying again
)

// Error makes a Kind a target for errors.Is.
func (k Kind) Error() string {
	return [...]string{Failed: "failed", Usage: "bad input", Damage: "gap or damage", NotYet: "not yet"}[k]
}

type kinded struct {
	error
	kind Kind
}

func (e kinded) Unwrap() []error { return []error{e.kind, e.error} }

// Errorf formats an error of kind k.
func (k Kind) Errorf(format string, args ...any) error { return kinded{fmt.Errorf(format, args...), k} }

// Usagef formats an error of kind Usage.
func Usagef(format string, args ...any) error { return Usage.Errorf(format, args...) }

// Damagef formats an error of kind Damage.
func Damagef(format string, args ...any) error { return Damage.Errorf(format, args...) }

// NotYetf formats an error of kind NotYet.
func NotYetf(format string, args ...any) error { return NotYet.Errorf(format, args...) }

// KindOf returns the outermost kind in err's chain, or Failed if there is none.
func KindOf(err error) Kind {
	if kind, ok := errors.AsType[Kind](err); ok {
		return kind
	}
	return Failed
}

// ErrOutage marks a server error or broken connection that a call has given up
// waiting out. It says nothing against the job, which is left to be resumed.
var ErrOutage = errors.New("AWS cannot be reached")

// Transient reports whether the same call may succeed if it is made again.
func Transient(err error) bool {
	if kind := KindOf(err); kind != Failed {
		return kind == NotYet
	}
	if _, exhausted := errors.AsType[*retry.MaxAttemptsError](err); exhausted {
		return true
	}
	return errors.Is(err, ErrOutage) || errors.Is(err, context.DeadlineExceeded) ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err) == aws.TrueTernary
}

// Retryable marks an error inside a call to AWS as one that the SDK retries.
func Retryable(err error) error { return retryable{err} }

type retryable struct{ error }

func (e retryable) Unwrap() error      { return e.error }
func (retryable) RetryableError() bool { return true }
