// Running the generic suites on the CUDA engine. A process has one driver: the real one if the
// variable TILEWISE_TEST_GPU is set, and otherwise the fake one.
#pragma once

#include <functional>

#include "program/pass.h"
#include "reference/test_case.h"

namespace tilewise::testing {

/// Passes the host tensors themselves, since the fake driver's memory is the host's.
void run_on_fake_driver(const detail::Operator& op, std::span<const TensorView> tensors,
                        const TensorView* indices, const void* params);

/// Runs on device copies that have the same alignment and overlap.
void run_on_gpu(const detail::Operator& op, std::span<const TensorView> tensors,
                const TensorView* indices, const void* params);

/// Calls run(tensors) with a CUDA tensor for each host view, which then has that tensor's elements.
void run_on_cuda_tensors(std::span<const TensorView> views,
                         const std::function<void(detail::Tensors)>& run);

/// Runs a pass on host tensors, as the runner of this process's driver would.
void run_pass_on_cuda(const ir::Pass& pass, std::span<const TensorView> tensors,
                      const void* scalars);

/// Why this process cannot use `runner`, or null.
const char* find_skip_reason(reference::Runner runner);

struct FakeDriverState;

/// Null unless the process uses the fake driver.
FakeDriverState* find_fake_driver();

/// A CUDA view with the dtype and layout of `view`.
inline TensorView make_cuda_view(const TensorView& view, std::byte* data,
                                 int device_id = kCurrentDevice) {
  return {data, view.dtype(), view.shape(), view.strides(), Device::cuda, device_id};
}

}  // namespace tilewise::testing
