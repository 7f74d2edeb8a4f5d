// A private copy of a bundle's files. ONNX Runtime reads weights from a memory map for as long as
// a session lives, so overwriting the bundle's own file would change the model or kill the process.
#pragma once

#include <filesystem>
#include <string_view>

namespace seqport {

class FileCopy {
 public:
  explicit FileCopy(const std::filesystem::path& file);
  FileCopy(const FileCopy&) = delete;
  FileCopy& operator=(const FileCopy&) = delete;
  ~FileCopy();

  std::string_view bytes() const { return {data_, size_}; }
  // Lets the system reclaim the pages. They are read back if they are needed again.
  void page_out() const;

 private:
  char* data_ = nullptr;
  size_t size_;
};

}  // namespace seqport
