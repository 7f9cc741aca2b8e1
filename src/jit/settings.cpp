#include "jit/settings.h"

#include <atomic>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "jit/config.h"
#include "jit/files.h"
#include "throw_error.h"

namespace tilewise::jit {
namespace {

constinit std::atomic<Mode> default_mode = Mode::off;
constinit std::atomic<const char*> include_directory = nullptr;

std::string read_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Arguments split_words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

Arguments get_include_flags() {
  if (include_directory == nullptr) {
    const std::string source = config::kSourceDirectory;
    return {"-I", source + "/include", "-I", source, "-isystem", config::kHighwayDirectory};
  }
  const std::string root = include_directory.load();
  if (read_file(root + "/tilewise-private/version.txt") != config::kVersion) {
    throw CompileError(root + " does not hold the headers of the Tilewise build that is running");
  }
  return {"-I", root, "-I", root + "/tilewise-private", "-isystem", root + "/tilewise-highway"};
}

}  // namespace

Mode get_mode() {
  const std::string value = read_variable("TILEWISE_JIT");
  if (value.empty()) return default_mode;
  if (value == "background") return Mode::background;
  if (value == "wait") return Mode::wait;
  if (value == "off") return Mode::off;
  detail::throw_error<ValueError>("tilewise", "TILEWISE_JIT is \"", value.c_str(),
                                  "\" but must be background, wait or off");
}

void set_default_mode(Mode mode) { default_mode = mode; }

void set_include_directory(const char* directory) { include_directory = directory; }

Arguments get_compiler() {
  const std::string value = read_variable("CXX");
  if (access(value.c_str(), X_OK) == 0) return {value};  // A path may contain spaces.
  const Arguments words = split_words(value);
  return words.empty() ? Arguments{"c++"} : words;
}

Arguments get_common_flags() {
  Arguments flags = get_include_flags();
  // With hidden symbols, two libraries that define one name do not share its static variables.
  flags.insert(flags.end(), {"-std=gnu++20", "-O3", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"});
  return flags;
}

Arguments get_isa_flags(Isa isa) {
  const auto index = static_cast<std::size_t>(isa);
  if (index >= std::size(config::kIsaFlags)) {
    detail::throw_error<ValueError>("tilewise", "this architecture has no ", to_string(isa));
  }
  return split_words(config::kIsaFlags[index]);
}

}  // namespace tilewise::jit
