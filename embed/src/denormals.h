// A masked score's exponential underflows. On Intel processors each underflow traps to microcode,
// which makes a softmax ten times as slow.
#pragma once

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace seqport {

// While it lives, this thread rounds the tiniest floats to zero.
class FlushingDenormals {
#ifdef __SSE__
 public:
  FlushingDenormals() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  ~FlushingDenormals() { _MM_SET_FLUSH_ZERO_MODE(before_); }

 private:
  const unsigned before_ = _MM_GET_FLUSH_ZERO_MODE();
#endif
};

}  // namespace seqport
