/* A stand-in for the CUDA libraries: host memory, kernels that do nothing, and a trace of calls.
   build.py joins this file, runtime.c and driver.c into one library.

   double_start() clears the trace. double_trace() returns it, a call a line, with * before the
   calls made during graph capture. With DOUBLE_TRACE set, a process traces from its start, and
   prints the trace as it ends.

   What a GPU would get wrong is a fault, and is appended to the file that DOUBLE_FAULTS names: a
   launch whose size has overflowed, and an allocation, free or host copy during a capture. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <driver_types.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <vector_types.h>

enum { DEVICES = 2 };

static char* trace;
static size_t length, capacity;
static int tracing;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int current_device, capturing;
static _Atomic int captures[DEVICES]; /* in progress, on any thread */

static void record(const char* format, ...) {
  if (!tracing) return;
  pthread_mutex_lock(&lock);
  if (length + 2048 > capacity) trace = realloc(trace, capacity = capacity * 2 + 65536);
  va_list values;
  va_start(values, format);
  if (capturing) trace[length++] = '*';
  const int written = vsnprintf(trace + length, 1000, format, values);
  length += written > 999 ? 999 : written;
  va_end(values);
  trace[length++] = '\n';
  trace[length] = 0;
  pthread_mutex_unlock(&lock);
}

void double_start() {
  tracing = 1;
  length = 0;
  if (trace) trace[0] = 0;
}

const char* double_trace() { return trace ? trace : ""; }
static void print_trace() { fputs(double_trace(), stderr); }
__attribute__((constructor)) static void trace_if_asked() {
  if (getenv("DOUBLE_TRACE")) double_start(), atexit(print_trace);
}

static void fault(const char* kind, const char* call) {
  FILE* file = getenv("DOUBLE_FAULTS") ? fopen(getenv("DOUBLE_FAULTS"), "a") : NULL;
  fprintf(file ? file : stderr, "%s: %s\n", kind, call);
  if (file) fclose(file);
}

static void forbid_in_capture(const char* call) {
  if (captures[current_device]) fault("during a capture", call);
}

static int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
