// One kernel launch of a partitioned Program: one pass over the elements of one shape.
#pragma once

#include <string>

#include "kernels/program/operator.h"
#include "program/program.h"

namespace tilewise::ir {

/// No longer row is combined with its own reductions in one pass.
inline constexpr std::int64_t kMaxRowLength = 1 << 18;

/// What an engine runs. It is an Operator whose trace is `program`, and whose Params are that
/// Program's scalar words, so an elementwise pass runs as any other operator does. Its
/// trace loads each input in the dtype that it is given, which may differ from that in `program`.
///
/// A call has a tensor for each operand, all of the pass's shape, with a stride of 0 on each axis
/// that is not in the operand's `operand_axes`. Operands are inputs and then outputs, of any dtype,
/// and an input may be of kRandomDType.
/// An output that has every axis may be the very same view as such an input.
///
/// Besides elementwise operations, `program` may have:
///
///   row_sum, row_max        Over the last axis, which is at most kMaxRowLength long. Any node may
///                           use the result. A store to an operand that lacks the last axis stores
///                           one of these directly.
///   reduce_sum, reduce_max  Over `reduced_axes`. Only stores use the result, and their operands
///                           lack exactly those axes.
///
/// Every other store's operand has every axis. A maximum is NaN if any element is. A sum is within
/// 2^-20 of the summed magnitudes, and has the same bits at any thread count.
class Pass : public detail::Operator {
 public:
  Pass(const std::string& pass_name, Program pass_program, std::vector<Axes> axes_of_operands,
       Axes axes_to_reduce);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  /// Whether it has no reduction of either kind.
  bool is_elementwise() const { return !has_row_reductions && reduced_axes == 0; }

  /// Starts with its precision. Its nodes hold no axes, so passes of any rank share kernels.
  Program program;
  std::vector<Axes> operand_axes;
  Axes reduced_axes;
  bool has_row_reductions;

  /// No other pass has the same. A pass lasts for the process.
  int id;

 private:
  static void trace_program(const detail::Operator& self, const void* params, const DType* dtypes,
                            Trace& trace);

  std::string name_;
  std::vector<Operand> operands_;
  std::uint64_t hash_;
  int scalar_word_count_;
};

}  // namespace tilewise::ir
