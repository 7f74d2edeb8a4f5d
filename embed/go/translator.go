// Package seqport translates with a seqport bundle, through libseqport.
package seqport

/*
#cgo pkg-config: seqport
#include <seqport.h>

// Exported by callbacks.go.
void seqportGoLog(uintptr_t handle, char* line);
void seqportGoFinish(uintptr_t handle, seqport_results* results, seqport_error* error);

// A cgo.Handle is an integer, which Go may not hold as a pointer. So it is cast here, both ways.
static void on_log(void* context, const char* line) {
  seqportGoLog((uintptr_t)context, (char*)line);
}

static void on_finish(void* context, seqport_results* results, seqport_error* error) {
  seqportGoFinish((uintptr_t)context, results, error);
}

static seqport_error* open_bundle(const char* bundle, seqport_open_options options, uintptr_t log,
                                  seqport_translator** translator) {
  options.log = on_log;
  options.log_context = (void*)log;
  return seqport_open(bundle, &options, translator);
}

static seqport_error* submit(const seqport_translator* translator, const char* const* texts,
                             size_t count, const seqport_search_options* options,
                             uintptr_t handle) {
  return seqport_submit(translator, texts, count, options, on_finish, (void*)handle);
}
*/
import "C"

import (
	"context"
	"runtime/cgo"
	"sync"
)

// Config says how to open a bundle. A field that is zero has its default.
type Config struct {
	Device        string // "auto" (the default), "cpu", "cuda" or "cuda:N"
	Threads       int    // that decode, for all calls together; by default, the cores available
	Workers       int    // batches that are decoded at once; 1 for least latency
	BatchSize     int    // most sentences in a batch
	MaxQueue      int    // most calls that may be unfinished at once; by default 1,024
	SkipChecksums bool   // the files' sizes are checked in any case

	// Log is told of the device chosen and of shortages of memory, and never of users' text.
	// It runs on any thread, and must not use the Translator.
	Log func(line string)
}

// A Translator is an open bundle. Goroutines may share it, and their calls share its batches.
type Translator struct {
	device string
	log    cgo.Handle

	mutex  sync.RWMutex          // held for reading while a C function uses native
	native *C.seqport_translator // nil once closed
}

// Open verifies and loads the bundle in a folder. The caller must close the Translator.
func Open(bundle string, config Config) (*Translator, error) {
	var args arguments
	defer args.free()
	path := args.text("the bundle's path", bundle)
	options := C.seqport_open_options{
		size:       C.sizeof_seqport_open_options,
		threads:    args.count("Threads", config.Threads),
		workers:    args.count("Workers", config.Workers),
		batch_size: args.count("BatchSize", config.BatchSize),
		max_queue:  C.size_t(args.count("MaxQueue", config.MaxQueue)),
	}
	if config.Device != "" {
		options.device = args.text("Device", config.Device)
	}
	if config.SkipChecksums {
		options.skip_checksums = 1
	}
	if args.err != nil {
		return nil, args.err
	}

	log := cgo.NewHandle(config.Log)
	var native *C.seqport_translator
	if err := takeError(C.open_bundle(path, options, C.uintptr_t(log), &native)); err != nil {
		log.Delete()
		return nil, err
	}
	return &Translator{device: C.GoString(C.seqport_device(native)), log: log, native: native}, nil
}

// Device is "cpu" or "cuda:N".
func (t *Translator) Device() string { return t.device }

// Translate returns a result for each text, in order. It holds no OS thread while it waits.
//
// If ctx ends first, Translate returns ctx.Err() at once, and decoding stops at its next step.
// Any other error is an *Error. One bad text fails its whole call, and no other call.
func (t *Translator) Translate(ctx context.Context, texts []string, options ...Option) ([]Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	cancellation := C.seqport_cancellation_new()
	if cancellation == nil {
		return nil, &Error{ErrUnavailable, "out of memory"}
	}
	defer C.seqport_cancellation_free(cancellation)

	done := make(chan outcome, 1) // buffered, since the callback may come after we have left
	if err := t.submit(texts, options, cancellation, done); err != nil {
		return nil, err
	}
	select {
	case finished := <-done:
		return finished.results, finished.err
	case <-ctx.Done():
		C.seqport_cancel(cancellation)
		return nil, ctx.Err()
	}
}

func (t *Translator) submit(texts []string, options []Option, cancellation *C.seqport_cancellation, done chan outcome) error {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	if t.native == nil {
		return closedError()
	}

	chosen := C.seqport_search_options{size: C.sizeof_seqport_search_options}
	if err := takeError(C.seqport_default_search(t.native, &chosen)); err != nil {
		return err
	}
	chosen.cancellation = cancellation
	var args arguments
	defer args.free()
	for _, option := range options {
		option(&search{&chosen, &args})
	}
	sources := args.texts("input", texts)
	if args.err != nil {
		return args.err
	}

	handle := cgo.NewHandle(done)
	err := takeError(C.submit(t.native, sources, C.size_t(len(texts)), &chosen, C.uintptr_t(handle)))
	if err != nil {
		handle.Delete() // the callback will never come
	}
	return err
}

// SelfTest runs the cases of the bundle's selftest.json.
func (t *Translator) SelfTest() error {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	if t.native == nil {
		return closedError()
	}
	return takeError(C.seqport_self_test(t.native))
}

// Close frees the model. Unfinished calls, and all later ones, fail with ErrClosed.
// It may be called at any time, and more than once. Its error is always nil.
func (t *Translator) Close() error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.native != nil {
		C.seqport_close(t.native)
		t.native = nil
		t.log.Delete()
	}
	return nil
}
