#include "engines/cpu/conversion.h"

#include <bit>
#include <cmath>

#include "engines/cpu/random.h"

namespace tilewise::cpu {
namespace {

/// A bool tensor's element. Unlike a bool, it may hold any byte.
enum class BooleanByte : std::uint8_t {};

/// An inexact result has an odd significand, so rounding it again to 16 bits is one rounding.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const std::uint32_t is_too_large = std::fabs(nearest) > std::fabs(value);
  const std::uint32_t is_inexact = nearest != value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - is_too_large) | is_inexact);
}

template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_same_v<From, BooleanByte>) {
    return static_cast<To>(value != BooleanByte{});
  } else if constexpr (std::is_same_v<To, BooleanByte>) {
    return static_cast<To>(value != 0);
  } else if constexpr (std::is_same_v<From, double> && OneOf<To, float16, bfloat16>) {
    return To(round_to_odd(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
[[gnu::always_inline]] inline void convert_run(std::byte* __restrict to, std::int64_t to_stride,
                                               const std::byte* __restrict from,
                                               std::int64_t from_stride, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, from + i * from_stride, sizeof value);
    const To result = convert_element<To>(value);
    std::memcpy(to + i * to_stride, &result, sizeof result);
  }
}

template <class To, class From>
void convert_tile(TileView to, TileView from, TileShape shape) {
  if (to.is_consecutive(shape, sizeof(To)) && from.is_consecutive(shape, sizeof(From))) {
    shape = {shape.columns * shape.rows, 1};
  }
  const bool is_packed = to.column_stride == sizeof(To) && from.column_stride == sizeof(From);
  for (std::int64_t row = 0; row < shape.rows; ++row) {
    std::byte* const destination = to.get_address({0, row});
    const std::byte* const source = from.get_address({0, row});
    if (is_packed) {  // Constant strides let the compiler vectorize.
      convert_run<To, From>(destination, sizeof(To), source, sizeof(From), shape.columns);
    } else {
      convert_run<To, From>(destination, to.column_stride, source, from.column_stride,
                            shape.columns);
    }
  }
}

/// Calls visit(T()), for the element type T of a dtype that an output may have.
template <class Visit>
void visit_output_type(DType dtype, Visit visit) {
  if (dtype == DType::float32) return visit(float());
  if (dtype == DType::float64) return visit(double());
  if (dtype == DType::float16) return visit(float16());
  if (dtype == DType::bfloat16) return visit(bfloat16());
  return visit(BooleanByte());
}

template <class Visit>
void visit_input_type(DType dtype, Visit visit) {
  switch (dtype) {  // clang-format off
    // NOLINTNEXTLINE(bugprone-branch-clone): the types differ.
    case DType::int8: return visit(std::int8_t());
    case DType::int16: return visit(std::int16_t());
    case DType::int32: return visit(std::int32_t());
    case DType::int64: return visit(std::int64_t());
    case DType::uint8: return visit(std::uint8_t());
    case DType::uint16: return visit(std::uint16_t());
    case DType::uint32: return visit(std::uint32_t());
    case DType::uint64: return visit(std::uint64_t());
    default: return visit_output_type(dtype, visit);
  }  // clang-format on
}

}  // namespace

void gather_tile(TileView buffer, DType buffer_dtype, TileView tensor, DType tensor_dtype,
                 TileShape shape) {
  if (tensor_dtype == ir::kRandomDType)
    return generate_uniform(buffer, buffer_dtype, tensor, shape);
  const std::int64_t size = size_of(tensor_dtype);
  if (buffer_dtype == tensor_dtype && size <= 4) return copy_tile(buffer, tensor, shape, size);
  visit_input_type(tensor_dtype, [&]<class T>(T) {
    if (buffer_dtype == DType::float32) return convert_tile<float, T>(buffer, tensor, shape);
    return convert_tile<double, T>(buffer, tensor, shape);
  });
}

void scatter_tile(TileView tensor, DType tensor_dtype, TileView buffer, DType buffer_dtype,
                  TileShape shape) {
  const std::int64_t size = size_of(tensor_dtype);
  if (buffer_dtype == tensor_dtype && size <= 4) return copy_tile(tensor, buffer, shape, size);
  visit_output_type(tensor_dtype, [&]<class T>(T) {
    if (buffer_dtype == DType::float32) return convert_tile<T, float>(tensor, buffer, shape);
    return convert_tile<T, double>(tensor, buffer, shape);
  });
}

}  // namespace tilewise::cpu
