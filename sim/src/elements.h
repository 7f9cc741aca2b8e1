// Elements whose type is known only at run time.
#pragma once

#include <cstring>
#include <initializer_list>

#include "report.h"
#include "tilewise/sim/builtins.h"

namespace tilewise::sim {

class ElementTypeSet {
 public:
  constexpr ElementTypeSet(std::initializer_list<ElementType> types) {
    for (const ElementType type : types) members_ |= 1U << static_cast<int>(type);
  }
  constexpr bool contains(ElementType type) const {
    return (members_ >> static_cast<int>(type) & 1) != 0;
  }

  void check_supported(ElementType type) const {
    if (!contains(type)) fail_unsupported_type(type);
  }

 private:
  [[noreturn]] void fail_unsupported_type(ElementType type) const {
    std::string supported;
    for (int i = 0; i < static_cast<int>(ElementType::other); ++i) {
      const auto member = static_cast<ElementType>(i);
      if (contains(member)) supported += concat(supported.empty() ? "" : ", ", member);
    }
    fail(Rule::type, "does not take ", type, " on the A2, only ", supported);
  }

  unsigned members_ = 0;
};

inline constexpr ElementTypeSet kFloatTypes{ElementType::f16, ElementType::f32};
inline constexpr ElementTypeSet kArithmeticTypes{ElementType::f16, ElementType::f32,
                                                 ElementType::i16, ElementType::i32};
inline constexpr ElementTypeSet kCopyableTypes{
    ElementType::f16, ElementType::bf16, ElementType::f32, ElementType::i16,
    ElementType::u16, ElementType::i32,  ElementType::u32};

/// Calls visit(T()), where T is the C++ type for `type`. i4 and other map to uint8_t.
template <class Visitor>
decltype(auto) dispatch_type(ElementType type, Visitor visit) {
  switch (type) {  // clang-format off
    case ElementType::f32: return visit(float());
    case ElementType::f16: return visit(half());
    case ElementType::bf16: return visit(bfloat16_t());
    // NOLINTNEXTLINE(bugprone-branch-clone): the types differ.
    case ElementType::i8: return visit(std::int8_t());
    case ElementType::i16: return visit(std::int16_t());
    case ElementType::u16: return visit(std::uint16_t());
    case ElementType::i32: return visit(std::int32_t());
    case ElementType::u32: return visit(std::uint32_t());
    case ElementType::i64: return visit(std::int64_t());
    case ElementType::u64: return visit(std::uint64_t());
    default: return visit(std::uint8_t());
  }  // clang-format on
}

inline int get_element_bytes(ElementType type) {
  return dispatch_type(type, [](auto element) { return int{sizeof element}; });
}

template <class T>
T read(const void* source, std::int64_t index = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(source) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void write(void* destination, std::int64_t index, T value) {
  std::memcpy(static_cast<char*>(destination) + index * sizeof(T), &value, sizeof(T));
}

template <class Real = double>
Real load(ElementType type, const void* source, std::int64_t index = 0) {
  return dispatch_type(type, [&]<class T>(T) { return static_cast<Real>(read<T>(source, index)); });
}

/// Floats round to nearest even, and integers wrap.
template <class Real>
void store(ElementType type, void* destination, std::int64_t index, Real value) {
  dispatch_type(type, [&]<class T>(T) {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, float>;
    write(destination, index, static_cast<T>(static_cast<Wide>(value)));
  });
}

/// The chip's maximum: NaN if either is, and +0 above -0.
inline double compute_max(double a, double b) {
  if (a == b) return __builtin_signbit(a) ? b : a;
  return a > b || a != a ? a : b;
}

inline double compute_min(double a, double b) { return -compute_max(-a, -b); }

}  // namespace tilewise::sim
