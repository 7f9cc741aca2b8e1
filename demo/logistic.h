// L1-regularised logistic regression, trained with sparse FTRL.
#pragma once

#include <span>

#include "demo/scaler.h"

namespace tilewise::demo {

class LogisticModel {
 public:
  /// Trains a weight for each feature that occurs in `examples`, and a bias. Throws
  /// std::runtime_error unless they have two labels.
  explicit LogisticModel(const Dataset& examples);

  double compute_accuracy(const Dataset& examples) const;
  std::span<const float> get_weights() const { return weights_; }

 private:
  double compute_score(std::span<const ScaledFeature> features) const;

  double positive_label_;
  FeatureScaler scaler_;
  std::vector<float> weights_;
};

}  // namespace tilewise::demo
