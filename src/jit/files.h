// Whole files, and files in memory.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace tilewise::jit {

/// Empty if the file cannot be read.
inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// Returns whether all of `content` was written.
inline bool write_file(const std::filesystem::path& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  file << content;
  file.close();
  return file.good();
}

class FileDescriptor {
 public:
  /// Every number is at least this, which leaves the lower ones free as targets of dup2.
  static constexpr int kMinNumber = 10;

  /// Takes ownership of the result of a system call. Throws std::system_error if that is -1.
  explicit FileDescriptor(int number)
      : number_(number < 0 ? number : fcntl(number, F_DUPFD_CLOEXEC, kMinNumber)) {
    const int error = errno;
    if (number >= 0) close(number);
    if (number_ < 0) throw std::system_error(error, std::generic_category(), "cannot open a file");
  }
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~FileDescriptor() {
    if (number_ >= 0) close(number_);
  }

  int get_number() const { return number_; }
  std::filesystem::path get_path() const { return "/proc/self/fd/" + std::to_string(number_); }

 private:
  int number_;
};

/// Its offset is 0.
inline FileDescriptor create_memory_file(std::string_view content = "") {
  FileDescriptor file(memfd_create("tilewise", MFD_CLOEXEC));
  if (!write_file(file.get_path(), content)) {
    throw std::system_error(errno, std::generic_category(), "cannot write a file in memory");
  }
  return file;
}

}  // namespace tilewise::jit
