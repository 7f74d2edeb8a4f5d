/* Translate with a seqport bundle, from C or any language that can call C.
 *
 * A function that can fail returns NULL on success, and otherwise an error for the caller to free.
 * Whatever the library hands out has its own free function, which accepts NULL. Arguments are only
 * read during the call. Text is UTF-8 and ends with a NUL. Threads may share a translator, and
 * their calls share its batches.
 *
 * An options struct may grow: set its `size` to its sizeof. A NULL one means the defaults. */
#ifndef SEQPORT_H
#define SEQPORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct seqport_error seqport_error;
typedef struct seqport_translator seqport_translator;
typedef struct seqport_results seqport_results;
typedef struct seqport_cancellation seqport_cancellation;

/* Such as "0.1.0". */
const char* seqport_version(void);

typedef enum seqport_status {
  SEQPORT_OK = 0,
  SEQPORT_INVALID_ARGUMENT = 1,
  SEQPORT_BAD_BUNDLE = 2,
  SEQPORT_UNSUPPORTED = 3,
  SEQPORT_UNAVAILABLE = 4,  /* ONNX Runtime, the device, or memory */
  SEQPORT_CHECK_FAILED = 5, /* the bundle ran, and gave a wrong result */
  SEQPORT_FAILED = 6,
  SEQPORT_CANCELLED = 7,
  SEQPORT_TIMED_OUT = 8,
  SEQPORT_QUEUE_FULL = 9 /* see max_queue; the same call may be submitted later */
} seqport_status;

seqport_status seqport_error_status(const seqport_error* error);
/* One line, which lives as long as the error. */
const char* seqport_error_message(const seqport_error* error);
void seqport_error_free(seqport_error* error);

/* Zero, or NULL, means the default. */
typedef struct seqport_open_options {
  size_t size;
  const char* device;     /* "auto" (the default), "cpu", "cuda" or "cuda:N" */
  int32_t threads;        /* that decode, for all calls together; by default, the cores available */
  int32_t workers;        /* batches that are decoded at once; 1 for least latency */
  int32_t batch_size;     /* most sentences in a batch */
  int32_t skip_checksums; /* the files' sizes are checked in any case */
  /* Told, from any thread, of the device chosen and of shortages of memory. Never of users' text.
   */
  void (*log)(void* context, const char* line);
  void* log_context;
  size_t max_queue; /* most submitted calls that may be unfinished at once; by default 1,024 */
} seqport_open_options;

/* It keeps a private copy of the files, so changing them afterwards has no effect. */
seqport_error* seqport_open(const char* bundle, const seqport_open_options* options,
                            seqport_translator** translator);
/* Cancels the submitted calls, and waits for their callbacks, so a callback must not call it. No
 * other function may be using the translator. Its results stay valid. */
void seqport_close(seqport_translator* translator);
/* "cpu" or "cuda:N". It lives as long as the translator. */
const char* seqport_device(const seqport_translator* translator);
/* Zero if the bundle's tokenizer cannot be read from C. Such a bundle works by ids. */
int seqport_takes_text(const seqport_translator* translator);
/* Run the cases of the bundle's selftest.json. It also fails if the GPU or the kernels were given
 * up at opening, for failing some of them. */
seqport_error* seqport_self_test(const seqport_translator* translator);

/* Any thread may cancel. Calls that hold it then end at their next step, as do later ones. It may
 * be freed while they run. */
seqport_cancellation* seqport_cancellation_new(void);
void seqport_cancel(seqport_cancellation* cancellation);
void seqport_cancellation_free(seqport_cancellation* cancellation);

/* Fill this with seqport_default_search, then change what you need. */
typedef struct seqport_search_options {
  size_t size;
  int32_t beams; /* 1 is greedy */
  int32_t max_new_tokens;
  int32_t min_new_tokens;
  int32_t no_repeat_ngram_size;
  double length_penalty;
  double repetition_penalty;
  const char* source_lang; /* for a multilingual bundle; NULL is the bundle's own */
  const char* target_lang;
  int64_t truncate;            /* cut and flag a source that is over the limit, rather than fail */
  int64_t keep_special_tokens; /* show added special tokens, such as <sep>, in the text */
  int32_t raw;    /* give the model each text whole, and leave out its unknown tokens */
  int32_t n_best; /* outputs for each input, up to the number of beams */
  int32_t
      keep_going; /* an input's failure is its own (seqport_results_error), and not the call's */
  int32_t timeout_ms; /* for the whole call; 0 is none */
  const seqport_cancellation* cancellation;
  /* Called as each token is chosen, for one input after another: on the calling thread, or for a
   * submitted call as its callback is. It needs beams = 1. An input's texts join to its result; an
   * id of -1 brings text alone. Return 0 to go on. */
  int (*on_token)(void* context, size_t input, int64_t id, const char* text);
  void* token_context;
  /* More spans to copy, as PCRE2 patterns. They turn protection on in any bundle. */
  const char* const* protect;
  size_t protect_count;
  int32_t no_protect; /* give the model placeholders, addresses and symbols as they are */
  int32_t no_checks;  /* neither flag a doubtful sentence, nor try it again */
} seqport_search_options;

seqport_error* seqport_default_search(const seqport_translator* translator,
                                      seqport_search_options* options);

/* There is a result for each input, in order. A text is at most 1 MiB. A bundle that translates
 * is given one sentence at a time. What lies between sentences is kept, and so are placeholders,
 * tags, addresses and symbols. A doubtful sentence is tried again: see docs/text.md. */
seqport_error* seqport_translate(const seqport_translator* translator, const char* const* texts,
                                 size_t count, const seqport_search_options* options,
                                 seqport_results** results);
/* Each list of ids is a whole source, with its prefix and markers. */
seqport_error* seqport_translate_ids(const seqport_translator* translator,
                                     const int64_t* const* ids, const size_t* lengths, size_t count,
                                     const seqport_search_options* options,
                                     seqport_results** results);

/* Gets either results or an error, and must free it. It runs on one of the translator's threads,
 * which other calls need, so it should return soon. It may submit more calls. */
typedef void (*seqport_callback)(void* context, seqport_results* results, seqport_error* error);

/* As the two functions above, but they copy their arguments and return at once. If they return NULL
 * the callback is called exactly once, perhaps before they return; otherwise it is never called. */
seqport_error* seqport_submit(const seqport_translator* translator, const char* const* texts,
                              size_t count, const seqport_search_options* options,
                              seqport_callback callback, void* context);
seqport_error* seqport_submit_ids(const seqport_translator* translator, const int64_t* const* ids,
                                  const size_t* lengths, size_t count,
                                  const seqport_search_options* options, seqport_callback callback,
                                  void* context);

/* Pointers live as long as the results. An index out of range gives NULL or zero. */
size_t seqport_results_count(const seqport_results* results);
/* Empty if the translator takes no text. A NUL that the model writes comes as U+FFFD. */
const char* seqport_results_text(const seqport_results* results, size_t index);
/* Without the start and end ids. */
const int64_t* seqport_results_ids(const seqport_results* results, size_t index, size_t* length);
double seqport_results_score(const seqport_results* results, size_t index);
/* Whether the output met the length limit, or the source was cut. */
int seqport_results_truncated(const seqport_results* results, size_t index);
/* Codes between spaces, or "". docs/text.md lists them. "divided" is one too. */
const char* seqport_results_warnings(const seqport_results* results, size_t index);
/* The next best outputs, if n_best is above 1. Do not free them. */
const seqport_results* seqport_results_alternatives(const seqport_results* results, size_t index);
/* Under keep_going, why an input has an empty result; otherwise NULL. Do not free it. */
const seqport_error* seqport_results_error(const seqport_results* results, size_t index);
void seqport_results_free(seqport_results* results);

#ifdef __cplusplus
}
#endif
#endif
