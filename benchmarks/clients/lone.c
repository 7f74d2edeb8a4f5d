/* lone BUNDLE THREADS default|raw: translates the lines of standard input in one call each, one
 * after another, and prints each call's seconds. */
#include <seqport.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void check(seqport_error* error) {
  if (!error) return;
  fprintf(stderr, "%s\n", seqport_error_message(error));
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds_for(const seqport_translator* translator, const char* text,
                          const seqport_search_options* search) {
  const double began = now();
  seqport_results* results;
  check(seqport_translate(translator, &text, 1, search, &results));
  seqport_results_free(results);
  return now() - began;
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: lone BUNDLE THREADS default|raw\n", stderr);
    return 2;
  }
  seqport_translator* translator;
  seqport_open_options options = {
      .size = sizeof options, .device = "cpu", .threads = atoi(argv[2])};
  check(seqport_open(argv[1], &options, &translator));
  seqport_search_options search = {.size = sizeof search};
  check(seqport_default_search(translator, &search));
  search.raw = strcmp(argv[3], "raw") == 0;

  seconds_for(translator, "Where is the station?", &search); /* to warm up */
  char* line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) {
    line[strcspn(line, "\n")] = '\0';
    printf("%f\n", seconds_for(translator, line, &search));
  }
  free(line);
  seqport_close(translator);
}
