// Views of the unified buffer and of global memory, and scalar access to them.
#pragma once

#include "tilewise/sim/builtins.h"

namespace AscendC {

enum class TPosition {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC
};
using QuePosition = TPosition;

enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

}  // namespace AscendC

namespace tilewise::sim::detail {

/// A LocalTensor with its type erased.
struct LocalView {
  static constexpr std::int32_t kUnset = -1;
  static constexpr std::int32_t kFixedAddress = -2;

  std::int32_t address = 0;
  std::int32_t bytes = 0;
  std::int32_t buffer = kUnset;
  std::int16_t bits = 8;  // Element width.
  ElementType type = ElementType::other;

  bool is_set() const { return buffer != kUnset; }
  std::int64_t size() const { return std::int64_t{bytes} * 8 / bits; }
};

/// A GlobalTensor with its type erased.
struct GlobalView {
  std::uintptr_t address;
  int element_bytes;
  ElementType type;
};

enum class ScalarAccess { get, set, reference };

LocalView make_fixed_address_view(LocalView view, AscendC::TPosition position, std::int64_t address,
                                  std::int64_t count, SourceLocation location);
LocalView make_offset_view(const LocalView& tensor, std::int64_t offset, SourceLocation location);
LocalView make_resized_view(const LocalView& tensor, std::int64_t count, SourceLocation location);
AscendC::TPosition get_position(const LocalView& tensor, SourceLocation location);
void* get_raw_pointer(const LocalView& tensor, SourceLocation location);

void* access_local_element(const LocalView& tensor, std::int64_t index, ScalarAccess access,
                           SourceLocation location);
void* access_global_element(const GlobalView& element, ScalarAccess access,
                            SourceLocation location);
void flush_cache(const GlobalView& tensor, bool all_lines, SourceLocation location);

}  // namespace tilewise::sim::detail

namespace AscendC {

namespace sim = tilewise::sim;

template <class T>
class LocalTensor {
  using ScalarAccess = sim::detail::ScalarAccess;

 public:
  using PrimType = T;

  LocalTensor() : LocalTensor(sim::detail::LocalView()) {}
  LocalTensor(TPosition position, std::uint32_t address, std::uint32_t count, TILEWISE_SIM_LOCATION)
      : view_(sim::detail::make_fixed_address_view(LocalTensor().view_, position, address, count,
                                                   location)) {}
  explicit LocalTensor(const sim::detail::LocalView& view)
      : view_{view.address, view.bytes, view.buffer, sim::kBitWidth<T>,
              sim::get_element_type<T>()} {}

  LocalTensor operator[](sim::IntegerWithLocation offset) const {
    return LocalTensor(sim::detail::make_offset_view(view_, offset.value, offset.location));
  }
  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(view_);
  }

  T GetValue(std::int64_t index, TILEWISE_SIM_LOCATION) const {
    return get_element(index, ScalarAccess::get, location);
  }
  template <class U>
  void SetValue(std::int64_t index, U value, TILEWISE_SIM_LOCATION) const {
    get_element(index, ScalarAccess::set, location) = static_cast<T>(value);
  }
  T& operator()(sim::IntegerWithLocation index) const {
    return get_element(index.value, ScalarAccess::reference, index.location);
  }

  std::uint32_t GetSize() const { return static_cast<std::uint32_t>(view_.size()); }
  void SetSize(std::uint32_t count, TILEWISE_SIM_LOCATION) {
    view_ = sim::detail::make_resized_view(view_, count, location);
  }
  T* GetPhyAddr(std::uint32_t index = 0, TILEWISE_SIM_LOCATION) const {
    return static_cast<T*>(sim::detail::get_raw_pointer(view_, location)) + index;
  }
  std::int32_t GetPosition(TILEWISE_SIM_LOCATION) const {
    return static_cast<std::int32_t>(sim::detail::get_position(view_, location));
  }

  const sim::detail::LocalView& get_view() const { return view_; }

 private:
  T& get_element(std::int64_t index, ScalarAccess access, sim::SourceLocation location) const {
    static_assert(sim::kBitWidth<T> >= 8,
                  "scalar access to int4b_t is not supported by the simulator");
    return *static_cast<T*>(sim::detail::access_local_element(view_, index, access, location));
  }

  sim::detail::LocalView view_;
};

template <class T>
class GlobalTensor {
  using ScalarAccess = sim::detail::ScalarAccess;

 public:
  using PrimType = T;

  void SetGlobalBuffer(T* data, std::uint64_t count = 0) {
    address_ = reinterpret_cast<std::uintptr_t>(data);
    size_ = count;
  }

  GlobalTensor operator[](std::uint64_t offset) const {
    GlobalTensor view = *this;
    if (address_ != 0) view.address_ += sim::kBitWidth<T> < 8 ? offset / 2 : offset * sizeof(T);
    return view;
  }

  T GetValue(std::uint64_t index, TILEWISE_SIM_LOCATION) const {
    return get_element(index, ScalarAccess::get, location);
  }
  void SetValue(std::uint64_t index, T value, TILEWISE_SIM_LOCATION) const {
    get_element(index, ScalarAccess::set, location) = value;
  }
  T& operator()(sim::IntegerWithLocation index) const {
    return get_element(index.value, ScalarAccess::reference, index.location);
  }

  std::uint64_t GetSize() const { return size_; }
  T* GetPhyAddr(std::uint64_t index = 0) const {
    return reinterpret_cast<T*>((*this)[index].address_);  // NOLINT(performance-no-int-to-ptr)
  }

  sim::detail::GlobalView get_view() const {
    return {address_, sizeof(T), sim::get_element_type<T>()};
  }

 private:
  T& get_element(std::uint64_t index, ScalarAccess access, sim::SourceLocation location) const {
    return *static_cast<T*>(
        sim::detail::access_global_element((*this)[index].get_view(), access, location));
  }

  std::uintptr_t address_ = 0;  // Not a pointer, since an idle core may index out of bounds.
  std::uint64_t size_ = 0;
};

template <class T, CacheLine Lines, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor, TILEWISE_SIM_LOCATION) {
  sim::detail::flush_cache(tensor.get_view(), Lines == CacheLine::ENTIRE_DATA_CACHE, location);
}

}  // namespace AscendC
