#include "report.h"

#include <cstdio>

namespace tilewise::sim {
namespace {

constexpr const char* kRuleNames[] = {
    "alignment", "assertion", "bounds",    "budget", "cache", "cores",      "flag", "hang",
    "leak",      "overlap",   "parameter", "queue",  "race",  "truncation", "type", "undefined"};

}  // namespace

Error::Error(Rule violated_rule, SourceLocation location, int core_index,
             const std::string& message)
    : std::runtime_error(concat(location, ": error: [", kRuleNames[static_cast<int>(violated_rule)],
                                "] ", core_index == kHost ? "" : concat("core ", core_index, ": "),
                                message)),
      rule(violated_rule),
      site(location),
      core(core_index) {}

std::ostream& operator<<(std::ostream& stream, SourceLocation location) {
  return stream << location.file << ':' << location.line;
}

std::ostream& operator<<(std::ostream& stream, Call call) {
  return stream << call.name << " at " << call.location;
}

std::ostream& operator<<(std::ostream& stream, Pipe pipe) {
  constexpr const char* kNames[] = {"S", "V", "MTE2", "MTE3"};
  return stream << kNames[static_cast<int>(pipe)];
}

std::ostream& operator<<(std::ostream& stream, ElementType type) {
  constexpr const char* kNames[] = {"float",   "half",     "bfloat16_t", "int4b_t", "int8_t",
                                    "uint8_t", "int16_t",  "uint16_t",   "int32_t", "uint32_t",
                                    "int64_t", "uint64_t", "this type"};
  return stream << kNames[static_cast<int>(type)];
}

std::string describe_bytes(Range range, std::uint64_t base_address) {
  const auto first = static_cast<std::int64_t>(range.begin - base_address);
  if (range.size() == 1) return concat("byte ", first);
  return concat("bytes ", first, " to ", static_cast<std::int64_t>(range.end - 1 - base_address));
}

void throw_error(const Error& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s\n", error.what());
  throw Error(error);
}

void fail_core(Rule rule, const std::string& message) {
  const Call& call = current_core->call;
  if (!current_core->failure) {
    current_core->failure.emplace(rule, call.location, current_core->index,
                                  concat(call.name, ' ', message));
  }
  throw Error(*current_core->failure);
}

}  // namespace tilewise::sim
