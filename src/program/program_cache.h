// What an engine has made of each Program, found from a call's trace.
#pragma once

#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "append_only_list.h"
#include "kernels/program/trace.h"

namespace tilewise::ir {

/// Entries last for the process. It takes no lock, so a forked child can use it too. T is
/// constructed in place, and two threads that miss at once may each construct one.
template <class T>
class ProgramCache {
 public:
  /// `target` tells apart entries for equal traces, such as those of two instruction sets. If there
  /// is no entry, this constructs T(arguments...).
  template <class... Arguments>
  T& find_or_insert(const Trace& trace, int target, const Arguments&... arguments) {
    return find_or_insert_nodes(std::span(trace.nodes, trace.node_count), trace.hash, target,
                                arguments...);
  }

  template <class... Arguments>
  T& find_or_insert_nodes(std::span<const Node> nodes, std::uint64_t hash, int target,
                          const Arguments&... arguments) {
    const auto is_match = [&](const Entry& entry) {
      return entry.target == target && entry.nodes.size() == nodes.size() &&
             std::memcmp(entry.nodes.data(), nodes.data(), nodes.size_bytes()) == 0;
    };
    const auto make_entry = [&] {
      return Entry{{nodes.begin(), nodes.end()}, target, T(arguments...)};
    };
    return buckets_[hash >> (64 - kBucketBits)].find_or_insert(is_match, make_entry).value;
  }

 private:
  static constexpr int kBucketBits = 12;

  struct Entry {
    std::vector<Node> nodes;
    int target;
    T value;
  };

  std::array<detail::AppendOnlyList<Entry>, 1 << kBucketBits> buckets_{};
};

}  // namespace tilewise::ir
