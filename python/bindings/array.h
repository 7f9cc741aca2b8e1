// An array that Python passed, whichever library it comes from.
#pragma once

#include <nanobind/nanobind.h>

#include "throw_error.h"
#include "tilewise/tensor.h"

namespace tilewise::python {

namespace nb = nanobind;

inline std::string to_text(nb::handle object) { return nb::str(object).c_str(); }

/// An argument, with the names that an error gives it.
struct Argument {
  const char* function;
  const char* name;
  nb::handle object;

  template <class Error, class... Pieces>
  [[noreturn]] void throw_error(Pieces... pieces) const {
    detail::throw_error<Error>(function, name, pieces...);
  }

  std::string type_name() const { return nb::inst_name(object).c_str(); }
};

/// Views the array's own memory. The argument must outlive it.
class Array {
 public:
  explicit Array(const Argument& argument);

  /// For a PyTorch tensor that is known to be nothing but its memory.
  struct CheckedTensor {};
  Array(const Argument& argument, CheckedTensor);

  /// For a PyTorch tensor whose memory has been exported already.
  Array(nb::handle tensor, const TensorView& view)
      : object_(tensor), library_(Library::pytorch), view_(view) {}

  nb::handle object() const { return object_; }
  const TensorView& view() const { return view_; }
  bool is_pytorch() const { return library_ == Library::pytorch; }
  bool has_library_of(const Array& other) const { return library_ == other.library_; }

  /// Tells their libraries that they have been written.
  static void mark_written(std::span<const Array* const> arrays);

  /// Its library's current stream on its device, or null on the CPU.
  Stream stream() const;

  /// For a CUDA array: a new one on its device, from its library's own allocator.
  nb::object allocate(DType dtype, Dims shape, Dims strides) const;

  /// The same, with `model`'s dtype and shape, and its order of dimensions or row-major order.
  nb::object allocate_like(const Array& model, bool keep_order) const;

  /// For a CUDA array of rank 1: its values in a stable sort, and their int64 positions.
  nb::tuple sort() const;

  /// Hands a result over to this array's library.
  nb::object adopt(Tensor&& result) const;

 private:
  enum class Library { numpy, pytorch, cupy, other };

  nb::handle object_;
  Library library_;
  nb::object export_;  // Keeps memory alive that `object_` does not hold.
  TensorView view_;
};

/// A Python number, a NumPy scalar, or an array of one element.
double to_float(const Argument& argument);

/// The same, if it equals an integer from `min` to `max`.
std::int64_t to_integer(const Argument& argument, std::int64_t min, std::int64_t max);

}  // namespace tilewise::python
