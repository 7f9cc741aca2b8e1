// Makes a linear model independent of its features' ids and units.
#pragma once

#include <unordered_map>

#include "demo/dataset.h"

namespace tilewise::demo {

struct ScaledFeature {
  std::int64_t row;  // In the model's weights.
  double value;
};

/// Gives each feature of the training examples a row. A feature that most examples have is
/// standardized. Any other stays sparse, and its non-zero values get a root mean square of 1.
class FeatureScaler {
 public:
  explicit FeatureScaler(const Dataset& examples);

  /// One for the bias, and one for each feature.
  std::size_t get_row_count() const { return columns_.size() + 1; }

  /// Adds the bias, with a value of 1, and drops the features that training did not see.
  std::vector<ScaledFeature> transform(const Example& example) const;

 private:
  struct Column {
    std::size_t row;
    double unit;       // The largest magnitude. In this unit, no square overflows.
    double deviation;  // In that unit.
  };

  std::unordered_map<std::uint64_t, Column> columns_;  // Ids may be hashes, up to 2^64 - 1.
  // The bias and the standardized features, which have the first rows, when every value is 0.
  std::vector<ScaledFeature> dense_features_{{0, 1}};
};

}  // namespace tilewise::demo
