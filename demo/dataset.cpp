#include "demo/dataset.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace tilewise::demo {
namespace {

template <class T>
std::optional<T> parse(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

[[noreturn]] void throw_parse_error(const std::string& location, std::string token,
                                    const std::string& requirement) {
  token.resize(std::min<std::size_t>(token.size(), 40));
  std::replace_if(
      token.begin(), token.end(), [](unsigned char c) { return std::isprint(c) == 0; }, '?');
  throw std::runtime_error(location + ": \"" + token + "\" " + requirement);
}

Feature parse_feature(const std::string& token, const std::string& location) {
  const std::size_t colon = token.find(':');
  if (colon == std::string::npos) throw_parse_error(location, token, "must be id:value");
  const auto id = parse<std::uint64_t>(std::string_view(token).substr(0, colon));
  const auto value = parse<double>(std::string_view(token).substr(colon + 1));
  if (!id) throw_parse_error(location, token, "must have an integer id, from 0 to 2^64 - 1");
  if (!value || !std::isfinite(*value))
    throw_parse_error(location, token, "must have a finite number as its value");
  return {*id, *value};
}

double parse_label(const std::string& token, const std::string& location, Labels& labels) {
  const auto label = parse<double>(token);
  if (!label || !std::isfinite(*label))
    throw_parse_error(location, token, "must be a finite number, as a label");
  if (labels.size() == 2 && !labels.contains(*label)) {
    std::ostringstream requirement;
    requirement << "is a third label, after " << *labels.begin() << " and " << *labels.rbegin()
                << ", but the model has two classes";
    throw_parse_error(location, token, requirement.str());
  }
  labels.insert(*label);
  return *label;
}

}  // namespace

Dataset read_libsvm(std::istream& text, const std::string& name, Labels& labels) {
  Dataset dataset;
  std::int64_t line_number = 0;
  for (std::string lines; std::getline(text, lines);) {
    // A lone CR ends a line too. Before an LF, it only ends the last segment.
    std::istringstream segments(lines.empty() ? "\r" : lines);
    for (std::string line; std::getline(segments, line, '\r');) {
      const std::string location = name + ", line " + std::to_string(++line_number);
      if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
      if (line.find('\0') != std::string::npos) {
        throw std::runtime_error(location +
                                 ": is compressed, binary or UTF-16, but must be UTF-8 text");
      }
      std::istringstream tokens(line.substr(0, line.find('#')));
      std::string token;
      if (!(tokens >> token)) continue;
      dataset.push_back({parse_label(token, location, labels), {}});
      while (tokens >> token) {
        if (!token.starts_with("qid:"))
          dataset.back().features.push_back(parse_feature(token, location));
      }
    }
  }
  if (text.bad()) throw std::system_error(errno, std::generic_category(), name);
  if (dataset.empty()) throw std::runtime_error(name + ": has no examples");
  return dataset;
}

Dataset read_libsvm(const std::string& path, Labels& labels) {
  std::ifstream file(path);
  if (!file) throw std::system_error(errno, std::generic_category(), path);
  return read_libsvm(file, path, labels);
}

Dataset generate_dataset(int example_count, unsigned seed) {
  constexpr int kFeatureCount = 1000;
  constexpr int kFeaturesPerExample = 40;
  std::mt19937 rng(seed);
  std::normal_distribution<float> normal;
  Dataset dataset(example_count);
  for (Example& example : dataset) {
    double score = 0.1f * normal(rng);
    for (int k = 0; k < kFeaturesPerExample; ++k) {
      const Feature feature{rng() % kFeatureCount, normal(rng)};
      if (feature.id % 10 == 0) score += feature.id % 20 == 0 ? feature.value : -feature.value;
      example.features.push_back(feature);
    }
    example.label = score > 0 ? 1 : 0;
  }
  return dataset;
}

}  // namespace tilewise::demo
