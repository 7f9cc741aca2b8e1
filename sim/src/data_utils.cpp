#include "data_utils.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace {

bool report_file_error(const char* function, const std::string& path, const std::string& reason) {
  std::fprintf(stderr, "%s: %s: %s\n", function, path.c_str(), reason.c_str());
  return false;
}

}  // namespace

bool ReadFile(const std::string& path, std::size_t& fileSize, void* buffer,
              std::size_t bufferSize) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error) return report_file_error("ReadFile", path, error.message());
  if (size == 0 || size > bufferSize) {
    return report_file_error("ReadFile", path,
                             "the file has " + std::to_string(size) +
                                 " bytes, but must have 1 to " + std::to_string(bufferSize));
  }
  if (!std::ifstream(path, std::ios::binary).read(static_cast<char*>(buffer), size)) {
    return report_file_error("ReadFile", path, std::strerror(errno));
  }
  fileSize = size;
  return true;
}

bool WriteFile(const std::string& path, const void* buffer, std::size_t size) {
  if (buffer == nullptr) return report_file_error("WriteFile", path, "buffer is null");
  if (!std::ofstream(path, std::ios::binary)
           .write(static_cast<const char*>(buffer), size)
           .flush()) {
    return report_file_error("WriteFile", path, std::strerror(errno));
  }
  return true;
}
