// The cache of compiled code, which the CPU JIT, NVRTC and tilewise.load share. It takes no lock,
// so any thread, process or forked child may use it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tilewise::jit {

struct CacheEntry {
  /// For dlopen, which ignores the trailer that follows `content` in this file.
  std::filesystem::path path;
  std::string content;
};

/// `key` is any text that determines the content, such as the source and the compiler's options.
/// The library's version is added to it. `extension` is like ".so". A damaged entry is absent.
std::optional<CacheEntry> read_cache(std::string_view key, std::string_view extension);

/// Replaces the entry atomically, and evicts the least recently used ones beyond 1 GiB. If the
/// directory is not writable, the entry is in memory and lasts for the process.
CacheEntry write_cache(std::string_view key, std::string_view extension, std::string_view content);

/// Creates the directory of the entries if it is absent. Returns nothing if that fails, or if
/// another user could write to it.
std::optional<std::filesystem::path> create_cache_directory();

/// Loads a shared library for the rest of the process. Throws CompileError if that fails.
void* load_symbol(const std::filesystem::path& library, const char* name);

}  // namespace tilewise::jit
