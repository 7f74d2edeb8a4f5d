#include "snapshot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "error.h"

namespace seqport {
namespace {

// The page cache keeps a file in pieces as large as the writes, and touching one byte of a map
// makes a whole piece resident.
constexpr size_t kWriteBytes = 1 << 16;

// Copies to a nameless temporary file, whose pages the system can evict when they are unused.
void* map_temporary_copy(const std::filesystem::path& file, size_t size) {
  std::error_code ignored;
  const auto folder = std::filesystem::temp_directory_path(ignored);
  std::string name = (folder / "seqport-XXXXXX").string();
  const int copy = folder.empty() ? -1 : mkostemp(name.data(), O_CLOEXEC);
  if (copy < 0) return MAP_FAILED;
  unlink(name.c_str());
  std::ifstream source(file, std::ios::binary);
  std::vector<char> chunk(kWriteBytes);
  size_t copied = 0;
  while (copied < size) {
    const ssize_t count = std::min(kWriteBytes, size - copied);
    if (!source.read(chunk.data(), count) || write(copy, chunk.data(), count) != count) break;
    copied += count;
  }
  void* mapping = MAP_FAILED;
  if (copied == size) mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, copy, 0);
  close(copy);
  return mapping;
}

void* map_memory_copy(const std::filesystem::path& file, size_t size) {
  void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(mapping != MAP_FAILED, SEQPORT_FAILED, file.string() + ": not enough memory to read it");
  if (std::ifstream(file, std::ios::binary).read(static_cast<char*>(mapping), size)) return mapping;
  munmap(mapping, size);
  throw Error(SEQPORT_BAD_BUNDLE, file.string() + ": cannot be read");
}

}  // namespace

// A container may have no writable folder, or no room in it. There the copy stays in memory.
FileCopy::FileCopy(const std::filesystem::path& file) : size_(std::filesystem::file_size(file)) {
  if (!size_) return;
  void* mapping = map_temporary_copy(file, size_);
  data_ = static_cast<char*>(mapping != MAP_FAILED ? mapping : map_memory_copy(file, size_));
}

FileCopy::~FileCopy() {
  if (data_) munmap(data_, size_);
}

void FileCopy::page_out() const {
  if (data_) madvise(data_, size_, MADV_DONTNEED);
}

}  // namespace seqport
