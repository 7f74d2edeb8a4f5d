// The cases of a bundle's selftest.json.
#pragma once

namespace seqport {

class Translator;

// Runs them all. Throws at the first that fails.
void self_test(const Translator& translator);

// Runs the few that docs/bundle.md asks of a driver where the bundle was not verified.
void self_test_at_open(const Translator& translator);

}  // namespace seqport
