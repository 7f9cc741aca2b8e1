// An operator from outside the library, with several outputs, that exposes the vocabulary.
#pragma once

#include "tilewise/exponent.h"

namespace probes::ops {

struct Functions {
  using Role = tilewise::Role;
  using Params = tilewise::NoParams;
  static constexpr tilewise::Operand operands[] = {
      {"x", Role::input},           {"exp", Role::output},        {"expm1", Role::output},
      {"log1p", Role::output},      {"rough_sqrt", Role::output}, {"pow1pm1", Role::output},
      {"pow_of_sum", Role::output}, {"log", Role::output},        {"tanh", Role::output},
      {"sigmoid", Role::output}};

  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, V& power, V& growth, V& log_of_sum, V& root,
                                   V& decay, V& sum_power, V& logarithm, V& tangent,
                                   V& logistic) const {
    power = exp(x);
    growth = expm1(x);
    log_of_sum = log1p(x);
    root = rough_sqrt(x);
    decay = pow1pm1(abs(x), -0.7f);
    sum_power = pow_of_sum(abs(x), V(0.1f), tilewise::Exponent::of(2));
    logarithm = log(x);
    tangent = tanh(x);
    logistic = sigmoid(x);
  }
};

}  // namespace probes::ops
