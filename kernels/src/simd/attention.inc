// Attention of one head. A query's result depends only on the slots that it sees, in their order:
// not on hidden slots, wherever they lie, and not on the queries beside it.

namespace attention {
// clang-format off
#include "attention/common.inc"
#include "attention/float.inc"
#include "attention/float_tiles.inc"
#include "attention/int8.inc"
// clang-format on
}  // namespace attention

size_t attention_scratch(size_t slots, size_t size) {
  using namespace attention;
  const size_t bytes = std::max({FloatScratch({}, slots).end, TileScratch({}, slots, size).end,
                                 Int8Scratch({}, slots, size).end});
  return (bytes + kCacheLine) / sizeof(float);
}

template <typename Key, typename Value>
void attend(const Head<Key, Value>& head, float* scratch) {
  using namespace attention;
  const Arena arena{round_up(reinterpret_cast<uintptr_t>(scratch), kCacheLine)};
  if constexpr (!std::is_same_v<Key, float>) {
    attend_int8(head, arena);
  } else if (head.count <= 2 * kQueries && head.size % kLanes == 0) {
    attend_in_place(head, arena);
  } else {
    attend_in_tiles(head, arena);
  }
}
