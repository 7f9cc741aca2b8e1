// Labelled sparse examples, from LIBSVM text or from a generator.
#pragma once

#include <cstdint>
#include <istream>
#include <set>
#include <string>
#include <vector>

namespace tilewise::demo {

struct Feature {
  std::uint64_t id;
  double value;

  bool operator==(const Feature&) const = default;
};

struct Example {
  double label;
  std::vector<Feature> features;

  bool operator==(const Example&) const = default;
};

using Dataset = std::vector<Example>;

/// The distinct labels read so far, of which there may be two. A training file and its test file
/// share one.
using Labels = std::set<double>;

/// Reads lines of `label id:value ...`, and adds their labels to `labels`. Throws
/// std::runtime_error, with the number of the malformed line.
Dataset read_libsvm(std::istream& text, const std::string& name, Labels& labels);
Dataset read_libsvm(const std::string& path, Labels& labels);

/// Examples from one fixed linear rule, in which 90% of the features have zero weight.
Dataset generate_dataset(int example_count, unsigned seed);

}  // namespace tilewise::demo
