#include "tilewise/dtype.h"

#include <array>

namespace tilewise {

std::string to_string(DType dtype) {
  if (dtype == DType::boolean) return "bool";
  constexpr std::array kKinds{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  const auto packed = static_cast<std::uint32_t>(dtype);
  const std::uint32_t code = packed & 0xff;
  if (code >= kKinds.size()) return "DLPack type " + std::to_string(code);
  const std::string scalar = kKinds[code] + std::to_string(packed >> 8 & 0xff);
  const std::uint32_t lanes = (packed >> 16) + 1;
  return lanes == 1 ? scalar : scalar + 'x' + std::to_string(lanes);
}

}  // namespace tilewise
