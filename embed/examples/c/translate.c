/* cc translate.c $(pkg-config --cflags --libs seqport) && ./a.out BUNDLE "Where is the station?" */
#include <seqport.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc < 3) return fputs("usage: translate BUNDLE TEXT...\n", stderr), 2;
  seqport_translator* translator = NULL;
  seqport_results* results = NULL;
  seqport_search_options search = {.size = sizeof search};

  seqport_error* error = seqport_open(argv[1], NULL, &translator);
  if (!error) error = seqport_default_search(translator, &search);
  search.beams = 4;
  if (!error)
    error =
        seqport_translate(translator, (const char* const*)argv + 2, argc - 2, &search, &results);

  for (size_t i = 0; i < seqport_results_count(results); ++i) {
    puts(seqport_results_text(results, i));
    const char* warnings = seqport_results_warnings(results, i);
    if (*warnings) fprintf(stderr, "warning: %s\n", warnings);
    if (seqport_results_truncated(results, i)) fputs("warning: truncated\n", stderr);
  }
  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", seqport_error_message(error));
  seqport_error_free(error);
  seqport_results_free(results);
  seqport_close(translator);
  return failed;
}
