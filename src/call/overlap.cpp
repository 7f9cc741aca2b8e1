#include "call/overlap.h"

#include <algorithm>
#include <numeric>

namespace tilewise::detail {
namespace {

constexpr int kMaxSteps = 1 << 18;

/// Whether sum(stride * index) can equal a target, with each index from 0 to its `last`.
class Equation {
 public:
  void add(std::int64_t stride, std::int64_t last) {
    if (stride != 0 && last > 0) terms_[count_++] = {std::abs(stride), last};
  }

  void add(const TensorView& view) {
    for (int dim = 0; dim < view.rank(); ++dim) {
      const std::int64_t last = view.shape()[dim] - 1;
      if (last > 0) add(view.strides()[dim] * size_of(view.dtype()), last);
    }
  }

  Overlap solve(std::int64_t target) {
    merge_terms();
    max_sums_[count_] = 0;
    for (int i = count_ - 1; i >= 0; --i) {
      max_sums_[i] = max_sums_[i + 1] + terms_[i].stride * terms_[i].last;
    }
    return search(0, target);
  }

 private:
  struct Term {
    std::int64_t stride;
    std::int64_t last;
  };

  /// Folds each term into a finer one that fills its gaps, and leaves the coarsest first.
  void merge_terms() {
    Term* const begin = terms_.data();
    std::sort(begin, begin + count_, [](Term a, Term b) { return a.stride < b.stride; });
    Term* end = begin;
    for (const Term term : std::span(begin, count_)) {
      Term* const finer = std::find_if(begin, end, [&](Term other) {
        return term.stride % other.stride == 0 && term.stride / other.stride <= other.last + 1;
      });
      if (finer == end) {
        *end++ = term;
      } else {
        finer->last += term.stride / finer->stride * term.last;
      }
    }
    std::reverse(begin, end);
    count_ = static_cast<int>(end - begin);
  }

  Overlap search(int first, std::int64_t target) {
    if (target < 0 || target > max_sums_[first]) return Overlap::none;
    if (first == count_) return Overlap::some;
    if (++steps_ > kMaxSteps) return Overlap::undecided;
    // Coarse terms give only multiples of their divisor. The finer ones must cover the remainder.
    std::int64_t divisor = 0;
    for (int i = first; i < count_; ++i) {
      divisor = std::gcd(divisor, terms_[i].stride);
      if (target % divisor > max_sums_[i + 1]) return Overlap::none;
    }
    const Term term = terms_[first];
    for (std::int64_t index = std::min(term.last, target / term.stride); index >= 0; --index) {
      const std::int64_t rest = target - index * term.stride;
      if (rest > max_sums_[first + 1]) break;
      if (const Overlap found = search(first + 1, rest); found != Overlap::none) return found;
    }
    return Overlap::none;
  }

  static constexpr int kMaxTerms = 2 * kMaxRank + 1;
  std::array<Term, kMaxTerms> terms_;
  std::array<std::int64_t, kMaxTerms + 1> max_sums_;  // The greatest sum of the terms from here on.
  int count_ = 0;
  int steps_ = 0;
};

/// True of whatever slicing and transposing make: each stride steps over all the smaller ones.
bool has_nested_strides(const TensorView& view) {
  const auto shape = view.shape();
  const auto strides = view.strides();
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (shape[dim] == 1) continue;
    std::int64_t inner_span = 0;
    for (int other = 0; other < view.rank(); ++other) {
      if (other != dim && shape[other] > 1 && std::abs(strides[other]) <= std::abs(strides[dim])) {
        inner_span += std::abs(strides[other]) * (shape[other] - 1);
      }
    }
    if (std::abs(strides[dim]) <= inner_span) return false;
  }
  return true;
}

}  // namespace

Overlap find_overlap(const TensorView& a, const TensorView& b) {
  // Counts up from a's first byte and down from b's last, until the two meet.
  Equation equation;
  equation.add(a);
  equation.add(b);
  equation.add(1, size_of(a.dtype()) + size_of(b.dtype()) - 2);
  return equation.solve(
      static_cast<std::int64_t>(get_address_range(b).end - 1 - get_address_range(a).begin));
}

Overlap find_self_overlap(const TensorView& view) {
  if (has_nested_strides(view)) return Overlap::none;
  // Two indices first differ at `dim`, by 1 or more. Later differences go from -last to last.
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (view.shape()[dim] == 1) continue;
    Equation equation;
    equation.add(view.strides()[dim], view.shape()[dim] - 2);
    std::int64_t target = -std::abs(view.strides()[dim]);
    for (int later = dim + 1; later < view.rank(); ++later) {
      const std::int64_t last = view.shape()[later] - 1;
      equation.add(view.strides()[later], 2 * last);
      target += std::abs(view.strides()[later] * last);
    }
    if (const Overlap found = equation.solve(target); found != Overlap::none) return found;
  }
  return Overlap::none;
}

bool have_same_elements(const TensorView& a, const TensorView& b) {
  if (&a == &b) return true;
  if (a.data() != b.data() || a.dtype() != b.dtype() || a.rank() != b.rank()) return false;
  for (int dim = 0; dim < a.rank(); ++dim) {
    if (a.shape()[dim] != b.shape()[dim]) return false;
    if (a.shape()[dim] > 1 && a.strides()[dim] != b.strides()[dim]) return false;
  }
  return true;
}

}  // namespace tilewise::detail
