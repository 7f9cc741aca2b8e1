#include "demo/logistic.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

#include "tilewise/tilewise.h"

namespace tilewise::demo {
namespace {

constexpr int kEpochCount = 5;
constexpr std::size_t kBatchSize = 32;

struct ScaledExample {
  double target;  // 0 or 1.
  std::vector<ScaledFeature> features;
};

/// The greater of the two labels.
double find_positive_label(const Dataset& examples) {
  Labels labels;
  for (const Example& example : examples) labels.insert(example.label);
  if (labels.size() != 2) {
    throw std::runtime_error("the training examples must have 2 distinct labels; got " +
                             std::to_string(labels.size()));
  }
  return *labels.rbegin();
}

}  // namespace

LogisticModel::LogisticModel(const Dataset& examples)
    : positive_label_(find_positive_label(examples)),
      scaler_(examples),
      weights_(scaler_.get_row_count()) {
  std::vector<ScaledExample> scaled;
  std::size_t occurrence_count = 0;
  for (const Example& example : examples) {
    scaled.push_back({example.label == positive_label_ ? 1.0 : 0.0, scaler_.transform(example)});
    occurrence_count += scaled.back().features.size();
  }
  std::vector<float> accum(weights_.size());
  std::vector<float> linear(weights_.size());

  // An irrelevant feature's summed gradient grows as the square root of its occurrence count.
  const float per_row = static_cast<float>(occurrence_count) / static_cast<float>(weights_.size());
  const FtrlParams params{.lr = 0.5f, .l1 = std::sqrt(per_row), .beta = 1};

  std::mt19937 rng(1);  // Files often come sorted by label.
  std::vector<std::int64_t> rows;
  std::vector<float> gradients;
  for (int epoch = 0; epoch < kEpochCount; ++epoch) {
    std::shuffle(scaled.begin(), scaled.end(), rng);
    for (std::size_t first = 0; first < scaled.size(); first += kBatchSize) {
      rows.clear();
      gradients.clear();
      for (std::size_t i = first; i < std::min(first + kBatchSize, scaled.size()); ++i) {
        const auto& [target, features] = scaled[i];
        const double error = 1 / (1 + std::exp(-compute_score(features))) - target;
        for (const ScaledFeature& feature : features) {
          rows.push_back(feature.row);
          gradients.push_back(static_cast<float>(error * feature.value));
        }
      }
      // Rows repeat within a batch. The operator sums their gradients.
      sparse_apply_ftrl(weights_, accum, linear, gradients, rows, params);
    }
  }
}

double LogisticModel::compute_score(std::span<const ScaledFeature> features) const {
  double sum = 0;
  for (const ScaledFeature& feature : features) sum += weights_[feature.row] * feature.value;
  return sum;
}

double LogisticModel::compute_accuracy(const Dataset& examples) const {
  const auto correct_count = std::ranges::count_if(examples, [&](const Example& example) {
    return (compute_score(scaler_.transform(example)) > 0) == (example.label == positive_label_);
  });
  return static_cast<double>(correct_count) / static_cast<double>(examples.size());
}

}  // namespace tilewise::demo
