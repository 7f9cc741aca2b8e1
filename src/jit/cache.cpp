#include "jit/cache.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "jit/config.h"
#include "jit/files.h"
#include "tilewise/errors.h"

namespace tilewise::jit {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMaxCacheBytes = 1 << 30;
constexpr std::size_t kDigestLength = 20;  // The decimal digits of a 64-bit hash.

/// An entry that could not be written to the directory.
struct MemoryFile {
  std::string name;
  FileDescriptor descriptor;
  const MemoryFile* next;
};

constinit std::atomic<const MemoryFile*> memory_files = nullptr;

std::string compute_digest(std::string_view text) {
  const std::string digits = std::to_string(std::hash<std::string_view>()(text));
  return std::string(kDigestLength - digits.size(), '0') + digits;
}

std::string add_version(std::string_view key) {
  return std::string(config::kVersion).append("\n").append(key);
}

std::string make_file_name(std::string_view key, std::string_view extension) {
  return compute_digest(add_version(key)).append(extension);
}

/// A file is the content and then this. It shows damage, also by a power failure, and tells apart
/// two keys that have one file name.
std::string make_trailer(std::string_view key, std::string_view content) {
  return add_version(key) + compute_digest(content);
}

std::optional<CacheEntry> read_entry(const fs::path& path, std::string_view key) {
  std::string bytes = read_file(path);
  const std::size_t trailer_size = make_trailer(key, "").size();
  if (bytes.size() < trailer_size) return std::nullopt;
  const std::string_view content(bytes.data(), bytes.size() - trailer_size);
  if (!bytes.ends_with(make_trailer(key, content))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // Eviction goes by this time.
  bytes.resize(content.size());
  return CacheEntry{path, std::move(bytes)};
}

bool write_atomically(const fs::path& path, std::string_view bytes) {
  std::string temporary = path.string() + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  if (descriptor < 0) return false;
  close(descriptor);
  if (write_file(temporary, bytes) && rename(temporary.c_str(), path.c_str()) == 0) return true;
  unlink(temporary.c_str());
  return false;
}

fs::path write_to_memory(const std::string& name, std::string_view bytes) {
  auto* const file = new MemoryFile{name, create_memory_file(bytes), memory_files.load()};
  while (!memory_files.compare_exchange_weak(file->next, file)) {
  }
  return file->descriptor.get_path();
}

/// Other processes may remove files meanwhile, so errors are ignored.
void evict_entries(const fs::path& directory) {
  struct File {
    fs::file_time_type last_use;
    std::uintmax_t size;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    const std::uintmax_t size = entry.file_size(error);
    if (!error) files.push_back({entry.last_write_time(error), size, entry.path()});
  }
  std::ranges::sort(files, std::greater(), &File::last_use);
  std::uintmax_t total_size = 0;
  for (const File& file : files) {
    total_size += file.size;
    if (total_size > kMaxCacheBytes) fs::remove(file.path, error);
  }
}

fs::path find_cache_root() {
  for (const auto& [variable, suffix] : {std::pair{"TILEWISE_CACHE_DIR", ""},
                                         {"XDG_CACHE_HOME", "/tilewise"},
                                         {"HOME", "/.cache/tilewise"}}) {
    const char* const value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + suffix;
  }
  return {};
}

/// The root may hold other files or be shared, so each user's entries have a subdirectory.
fs::path make_subdirectory_name() { return "tilewise-user-" + std::to_string(geteuid()); }

std::optional<fs::path> find_cache_directory() {
  std::error_code error;
  const fs::path root = fs::absolute(find_cache_root(), error);
  const fs::path directory = root / make_subdirectory_name();
  struct stat status {};
  if (error || lstat(directory.c_str(), &status) != 0) return std::nullopt;
  const bool is_private = status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return S_ISDIR(status.st_mode) && is_private ? std::optional(directory) : std::nullopt;
}

}  // namespace

std::optional<fs::path> create_cache_directory() {
  const fs::path root = find_cache_root();
  std::error_code error;
  fs::create_directories(root, error);
  if (!error) mkdir((root / make_subdirectory_name()).c_str(), S_IRWXU);
  return find_cache_directory();
}

std::optional<CacheEntry> read_cache(std::string_view key, std::string_view extension) {
  const std::string name = make_file_name(key, extension);
  for (const MemoryFile* file = memory_files.load(); file != nullptr; file = file->next) {
    if (file->name == name) return read_entry(file->descriptor.get_path(), key);
  }
  const std::optional<fs::path> directory = find_cache_directory();
  return directory ? read_entry(*directory / name, key) : std::nullopt;
}

CacheEntry write_cache(std::string_view key, std::string_view extension, std::string_view content) {
  const std::string name = make_file_name(key, extension);
  const std::string bytes = std::string(content) + make_trailer(key, content);
  const std::optional<fs::path> directory = create_cache_directory();
  if (!directory || !write_atomically(*directory / name, bytes)) {
    return {write_to_memory(name, bytes), std::string(content)};
  }
  evict_entries(*directory);
  return {*directory / name, std::string(content)};
}

void* load_symbol(const fs::path& library, const char* name) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const symbol = handle == nullptr ? nullptr : dlsym(handle, name);
  if (symbol == nullptr) throw CompileError(dlerror());
  return symbol;
}

}  // namespace tilewise::jit
