// What an optimizer's step adds around its formula.
#pragma once

#include "program/builder.h"

namespace tilewise::ir {

/// The gradient that the formula sees.
Expression scale_gradient(Builder& builder, const Step& step, const Expression& gradient);

/// Rounds each result whose target is 16-bit stochastically, unless `step` turns that off.
void round_results(Builder& builder, const Step& step, std::span<const Expression> targets,
                   std::span<Expression> results);

}  // namespace tilewise::ir
