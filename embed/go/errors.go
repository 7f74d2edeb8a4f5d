package seqport

// #include <seqport.h>
import "C"

import "fmt"

// A Status is a kind of failure. Test for one with errors.Is(err, seqport.ErrQueueFull).
type Status int

const (
	ErrInvalidArgument Status = C.SEQPORT_INVALID_ARGUMENT
	ErrBadBundle       Status = C.SEQPORT_BAD_BUNDLE
	ErrUnsupported     Status = C.SEQPORT_UNSUPPORTED
	ErrUnavailable     Status = C.SEQPORT_UNAVAILABLE  // ONNX Runtime, the device, or memory
	ErrCheckFailed     Status = C.SEQPORT_CHECK_FAILED // the bundle ran, and gave a wrong result
	ErrFailed          Status = C.SEQPORT_FAILED
	ErrQueueFull       Status = C.SEQPORT_QUEUE_FULL // the same call may be made later

	// ErrClosed is the library's cancellation. A call that its context ends returns the context's
	// error, so only Close leads to this one.
	ErrClosed Status = C.SEQPORT_CANCELLED
)

func (s Status) Error() string { return fmt.Sprintf("seqport status %d", int(s)) }

// An Error is a Status with a message of one line.
type Error struct {
	Status  Status
	Message string
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Status }

func closedError() error { return &Error{ErrClosed, "the translator is closed"} }

// takeError copies and frees an error of the library's, which may be nil.
func takeError(failure *C.seqport_error) error {
	if failure == nil {
		return nil
	}
	defer C.seqport_error_free(failure)
	status := Status(C.seqport_error_status(failure))
	if status == ErrClosed {
		return closedError()
	}
	return &Error{status, C.GoString(C.seqport_error_message(failure))}
}
