#include "demo/scaler.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace tilewise::demo {
namespace {

struct Statistics {
  double unit = 0;
  double mean = 0;
  double deviation = 0;
};

/// Counts `zero_count` zeros in addition to `values`. The mean is left at 0 unless `is_centred`.
Statistics compute_statistics(const std::vector<double>& values, double zero_count,
                              bool is_centred) {
  const double count = static_cast<double>(values.size()) + zero_count;
  Statistics result;
  for (const double value : values) result.unit = std::max(result.unit, std::abs(value));
  if (is_centred) {
    for (const double value : values) result.mean += value / result.unit;
    result.mean /= count;
  }
  double squares = zero_count * result.mean * result.mean;
  for (const double value : values) squares += std::pow(value / result.unit - result.mean, 2);
  result.deviation = squares > 0 ? std::sqrt(squares / count) : 1;
  return result;
}

}  // namespace

FeatureScaler::FeatureScaler(const Dataset& examples) {
  std::map<std::uint64_t, std::vector<double>> values_by_id;
  for (const Example& example : examples) {
    for (const Feature& feature : example.features) {
      if (feature.value != 0) values_by_id[feature.id].push_back(feature.value);
    }
  }
  std::size_t last_free_row = values_by_id.size();
  for (const auto& [id, values] : values_by_id) {
    const bool is_dense = 2 * values.size() > examples.size();
    const auto zero_count = std::max<double>(std::ssize(examples) - std::ssize(values), 0);
    const auto [unit, mean, deviation] =
        compute_statistics(values, is_dense ? zero_count : 0, is_dense);
    columns_[id] = {is_dense ? dense_features_.size() : last_free_row--, unit, deviation};
    if (is_dense) dense_features_.push_back({std::ssize(dense_features_), -mean / deviation});
  }
}

std::vector<ScaledFeature> FeatureScaler::transform(const Example& example) const {
  std::vector<ScaledFeature> features = dense_features_;
  for (const Feature& feature : example.features) {
    const auto found = columns_.find(feature.id);
    if (found == columns_.end()) continue;
    const auto [row, unit, deviation] = found->second;
    const double value = feature.value / unit / deviation;
    if (row < dense_features_.size()) {
      features[row].value += value;
    } else {
      features.push_back({static_cast<std::int64_t>(row), value});
    }
  }
  return features;
}

}  // namespace tilewise::demo
