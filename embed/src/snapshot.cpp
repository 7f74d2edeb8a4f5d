#include "snapshot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "error.h"

namespace seqport {
namespace {

// A nameless temporary file, whose pages the system can evict when they are unused. A container
// may have no writable folder, or no room in it; then it is -1, and the copy stays in memory.
int temporary_file(size_t size) {
  std::error_code ignored;
  const auto folder = std::filesystem::temp_directory_path(ignored);
  std::string name = (folder / "seqport-XXXXXX").string();
  const int file = folder.empty() ? -1 : mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) return -1;
  unlink(name.c_str());
  // Writing to a mapping beyond the disk's free space would be a SIGBUS.
  if (posix_fallocate(file, 0, size) == 0) return file;
  close(file);
  return -1;
}

}  // namespace

FileCopy::FileCopy(const std::filesystem::path& file) : size_(std::filesystem::file_size(file)) {
  if (!size_) return;
  const int backing = temporary_file(size_);
  void* mapping = mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                       MAP_SHARED | (backing < 0 ? MAP_ANONYMOUS : 0), backing, 0);
  if (backing >= 0) close(backing);
  require(mapping != MAP_FAILED, SEQPORT_FAILED, file.string() + ": not enough memory to read it");
  data_ = static_cast<char*>(mapping);
  if (!std::ifstream(file, std::ios::binary).read(data_, size_)) {
    munmap(data_, size_);
    throw Error(SEQPORT_BAD_BUNDLE, file.string() + ": cannot be read");
  }
}

FileCopy::~FileCopy() {
  if (data_) munmap(data_, size_);
}

void FileCopy::page_out() const {
  if (data_) madvise(data_, size_, MADV_DONTNEED);
}

}  // namespace seqport
