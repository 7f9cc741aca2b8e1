#include "tilewise/tensor_view.h"

#include "throw_error.h"

namespace tilewise {

TensorView::TensorView(void* data, DType dtype, Dims shape, Dims strides, Device device,
                       int device_id)
    : data_(static_cast<std::byte*>(data)),
      dtype_(dtype),
      device_(device),
      device_id_(device_id),
      rank_(static_cast<int>(shape.size())) {
  if (rank_ < 0) {
    detail::throw_error<ValueError>("TensorView", "the rank is ", rank_,
                                    " but must not be negative");
  }
  if (!strides.empty() && strides.size() != shape.size()) {
    detail::throw_error<ValueError>("TensorView", "strides are ", strides, " but shape is ", shape,
                                    "; give one stride for each dimension");
  }
  contiguous_ = rank_ <= kMaxRank;
  for (std::size_t dim = stored_rank(); dim-- > 0;) {
    shape_[dim] = shape[dim];
    strides_[dim] = strides.empty() ? size_ : strides[dim];
    const bool packed = shape_[dim] == 1 || (shape_[dim] >= 0 && strides_[dim] == size_);
    const bool overflow = __builtin_mul_overflow(size_, shape_[dim], &size_);
    contiguous_ = contiguous_ && packed && !overflow && size_ <= kMaxElements;
  }
}

void TensorView::check_dlpack_version(std::uint32_t major_version) {
  if (major_version > 1) {
    detail::throw_error<ValueError>("TensorView", "the DLPack major version is ", major_version,
                                    " but must be 1");
  }
}

}  // namespace tilewise
