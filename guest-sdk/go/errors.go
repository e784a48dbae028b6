package batchbox

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
)

// An Error fails an item or a call. Any other error does so with the kind data.invalid.
type Error struct {
	// Kind is data.* for a bad item, transient.* if another try may work, and job.* if the job is set up wrongly.
	Kind    string
	Message string
	// Field is the one at fault, if any.
	Field string
}

// ErrDrop is what a processor returns to filter its item.
var ErrDrop = errors.New("the item is filtered")

// Errorf makes an [Error].
func Errorf(kind, format string, arguments ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, arguments...)}
}

// InField names the field at fault.
func (e *Error) InField(name string) *Error {
	return &Error{e.Kind, e.Message, name}
}

func (e *Error) Error() string {
	return e.Message
}

func toWire(err error) wireError {
	wire := wireError{Kind: "data.invalid", Message: strings.ToValidUTF8(err.Error(), "\uFFFD")}
	if own, ok := errors.AsType[*Error](err); ok {
		wire.Kind = own.Kind
		if own.Field != "" {
			wire.Field = &own.Field
		}
	}
	return wire
}

func (w wireError) toError() error {
	err := &Error{Kind: w.Kind, Message: w.Message}
	if w.Field != nil {
		err.Field = *w.Field
	}
	return err
}

// guard does an export's work. After a panic, the host undoes the call and finds the item.
func guard[T any](work func() (T, error)) (answer result[T]) {
	current.item, current.changedAt = -1, -1
	defer func() {
		if cause := recover(); cause != nil {
			answer = result[T]{Tag: 1, Err: toWire(Errorf("plugin.trap", "panicked%s: %v", panicPlace(), cause))}
		}
	}()
	value, err := work()
	if err != nil {
		return result[T]{Tag: 1, Err: toWire(err)}
	}
	return result[T]{Ok: value}
}

func panicPlace() string {
	for depth := 2; ; depth++ {
		counter, file, line, ok := runtime.Caller(depth)
		if !ok {
			return ""
		}
		if name := runtime.FuncForPC(counter).Name(); !strings.HasPrefix(name, "runtime.") && !strings.HasPrefix(name, "batchbox.") {
			return fmt.Sprintf(" at %s:%d", file, line)
		}
	}
}

// The call at hand: the index of its item, and of the one that last changed the database.
var current = struct{ item, changedAt int }{-1, -1}
