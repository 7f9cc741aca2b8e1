// A tensor in memory that someone else owns.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <span>

#include "tilewise/dtype.h"

namespace tilewise {

inline constexpr int kMaxRank = 16;
/// Keeps every byte offset, and the overlap test's sums of them, inside int64_t.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

/// Numbered as in DLPack.
enum class Device : std::int32_t { cpu = 1, cuda = 2, cuda_host = 3 };

/// In place of a CUDA device's number: whichever is current at the call.
inline constexpr int kCurrentDevice = -1;

/// A shape or strides as an argument: `{2, 3}`, or any array of int64_t.
struct Dims : std::span<const std::int64_t> {
  using span::span;
  Dims(span values) : span(values) {}
  Dims(std::initializer_list<std::int64_t> values) : span(values.begin(), values.size()) {}
};

/// Recognised by its fields, so that it works with whichever dlpack.h the caller has.
template <class T>
concept DLPackTensor = requires(const T& tensor) {
  tensor.byte_offset;
  tensor.dtype.lanes;
  tensor.device.device_type;
};

template <class T>
concept ManagedDLPackTensor = DLPackTensor<decltype(T::dl_tensor)>;

template <class R>
concept ElementRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
    Element<std::ranges::range_value_t<R>>;

/// Copies the shape and strides, and points at the data. The call that takes a view checks it.
class TensorView {
 public:
  /// A std::vector, std::span, std::array or the like. A const or temporary one is read-only.
  template <ElementRange R>
  TensorView(R&& range)  // NOLINT(bugprone-forwarding-reference-overload): constrained
      : TensorView(std::ranges::ssize(range), std::ranges::data(range)) {
    read_only_ = read_only_ || !std::ranges::borrowed_range<R>;
  }

  /// `data` is the element at index (0, ..., 0). Strides count elements; none means row-major.
  template <Element T>
  TensorView(T* data, Dims shape, Dims strides = {})
      : TensorView(data, dtype_of<T>, shape, strides) {
    read_only_ = std::is_const_v<T>;
  }

  TensorView(void* data, DType dtype, Dims shape, Dims strides = {}, Device device = Device::cpu,
             int device_id = kCurrentDevice);

  TensorView(const void* data, DType dtype, Dims shape, Dims strides = {},
             Device device = Device::cpu, int device_id = kCurrentDevice)
      : TensorView(const_cast<void*>(data), dtype, shape, strides, device, device_id) {
    read_only_ = true;
  }

  /// A DLTensor.
  template <DLPackTensor T>
  TensorView(const T& tensor)
      : TensorView(static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                   dtype_from_dlpack(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes),
                   Dims(tensor.shape, tensor.ndim),
                   Dims(tensor.strides, tensor.strides ? tensor.ndim : 0),
                   static_cast<Device>(tensor.device.device_type), tensor.device.device_id) {}

  /// A DLManagedTensor, or a DLManagedTensorVersioned with its read-only flag.
  template <ManagedDLPackTensor T>
  TensorView(const T& managed) : TensorView(get_dl_tensor(managed)) {
    if constexpr (requires { managed.flags; }) read_only_ = (managed.flags & 1U) != 0;
  }

  std::byte* data() const { return data_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  int device_id() const { return device_id_; }
  bool read_only() const { return read_only_; }

  /// May exceed kMaxRank, in which case every call rejects the view.
  int rank() const { return rank_; }
  std::span<const std::int64_t> shape() const { return {shape_.data(), stored_rank()}; }
  std::span<const std::int64_t> strides() const { return {strides_.data(), stored_rank()}; }

  /// The number of elements.
  std::int64_t size() const { return size_; }

  /// Whether it is within the limits, and in row-major order with no gaps.
  bool is_contiguous() const { return contiguous_; }

 private:
  template <Element T>
  TensorView(std::ptrdiff_t size, T* data)
      : data_(reinterpret_cast<std::byte*>(const_cast<std::remove_const_t<T>*>(data))),
        dtype_(dtype_of<T>),
        read_only_(std::is_const_v<T>),
        size_(size) {
    shape_[0] = size;
    strides_[0] = 1;
  }

  /// Another major version may have other fields.
  template <class T>
  static const auto& get_dl_tensor(const T& managed) {
    if constexpr (requires { managed.version.major; }) check_dlpack_version(managed.version.major);
    return managed.dl_tensor;
  }
  static void check_dlpack_version(std::uint32_t major_version);

  std::size_t stored_rank() const { return rank_ < kMaxRank ? rank_ : kMaxRank; }

  std::byte* data_;
  DType dtype_;
  Device device_ = Device::cpu;
  int device_id_ = kCurrentDevice;
  bool read_only_ = false;
  bool contiguous_ = true;
  int rank_ = 1;
  std::int64_t size_ = 1;
  // Unset past the rank: clearing them would be a good part of a small call's time.
  std::array<std::int64_t, kMaxRank> shape_;
  std::array<std::int64_t, kMaxRank> strides_;
};

}  // namespace tilewise
