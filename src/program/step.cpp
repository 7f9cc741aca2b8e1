#include "program/step.h"

#include <map>

#include "program/random_key.h"

namespace tilewise::ir {

Expression scale_gradient(Builder& builder, const Step& step, const Expression& gradient) {
  const Expression scale = builder.add_scalar(step.maximize ? -step.grad_scale : step.grad_scale);
  return builder.apply(Opcode::multiply, std::array{gradient, scale});
}

void round_results(Builder& builder, const Step& step, std::span<const Expression> targets,
                   std::span<Expression> results) {
  if (!step.stochastic_rounding) return;
  // Each result is unbiased even if it shares its random number, and a hash costs more than a
  // rounding.
  std::map<Axes, Expression> uniforms;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const DType dtype = targets[i].get_dtype();
    if (dtype != DType::float16 && dtype != DType::bfloat16) continue;
    const auto [uniform, is_new] = uniforms.try_emplace(targets[i].shape.axes);
    if (is_new) {
      const Expression seed = builder.add_scalar(derive_random_key(step.seed, step.count));
      uniform->second = builder.apply(Opcode::random_uniform, std::array{targets[i], seed});
    }
    results[i] =
        builder.apply(get_stochastic_rounding(dtype), std::array{results[i], uniform->second});
  }
}

}  // namespace tilewise::ir
