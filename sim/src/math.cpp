// The high-level math routines. The vendor's are built from vector instructions and differ in the
// last bits; these are the C library's, rounded.
#include "tilewise/sim/math.h"

#include "core.h"
#include "elements.h"

namespace tilewise::sim::detail {
namespace {

// The vendor publishes no cost, so each routine counts as this many simple instructions.
constexpr int kAssumedInstructionCount = 16;

using Function = double (*)(double, double);

/// The result for a larger input is documented as invalid.
double nan_if_out_of_range(double x) { return std::abs(x) <= 65504 ? x : NAN; }

constexpr std::pair<std::string_view, Function> kFunctions[] = {
    {"Floor", [](double x, double) { return std::floor(x); }},
    {"Ceil", [](double x, double) { return std::ceil(x); }},
    {"Round", [](double x, double) { return std::nearbyint(x); }},
    {"Trunc", [](double x, double) { return std::trunc(x); }},
    {"Sign", [](double x, double) { return x > 0 ? 1.0 : (x < 0 ? -1.0 : 0.0); }},
    {"Log", [](double x, double) { return std::log(x); }},
    {"Log2", [](double x, double) { return std::log2(x); }},
    {"Log10", [](double x, double) { return std::log10(x); }},
    {"Sin", [](double x, double) { return std::sin(nan_if_out_of_range(x)); }},
    {"Cos", [](double x, double) { return std::cos(nan_if_out_of_range(x)); }},
    {"Tan", [](double x, double) { return std::tan(nan_if_out_of_range(x)); }},
    {"Asin", [](double x, double) { return std::asin(x); }},
    {"Acos", [](double x, double) { return std::acos(x); }},
    {"Atan", [](double x, double) { return std::atan(x); }},
    {"Asinh", [](double x, double) { return std::asinh(nan_if_out_of_range(x)); }},
    {"Acosh", [](double x, double) { return std::acosh(nan_if_out_of_range(x)); }},
    {"Tanh", [](double x, double) { return std::tanh(x); }},
    {"Erf", [](double x, double) { return std::erf(x); }},
    {"Sigmoid", [](double x, double) { return 1 / (1 + std::exp(-x)); }},
    {"Fmod", [](double x, double y) { return std::fmod(x, y); }},
    {"Power", [](double x, double y) { return std::pow(x, y); }},
};

/// Wraps, like the integer Mul.
double compute_integer_power(double base, double exponent) {
  if (exponent < 0) return std::abs(base) == 1 ? std::pow(base, exponent) : 0;
  std::uint32_t result = 1;
  auto square = static_cast<std::uint32_t>(static_cast<std::int32_t>(base));
  for (auto bits = static_cast<std::uint32_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

void check_disjoint(const Core& core, Range a, Range b, const char* operand_names) {
  if (a.overlaps(b)) {
    fail(Rule::overlap, "requires its ", operand_names, " to be disjoint, but they share ",
         core.buffers.describe(a.intersect(b)));
  }
}

Range access_scratch(Core& core, const LocalView* scratch) {
  if (scratch != nullptr)
    return core.access_tensor(*scratch, "scratch tensor", std::max(scratch->bytes, kBlockBytes),
                              AccessKind::write);
  const std::int64_t free_bytes =
      core.launch.options.chip.buffer_bytes - core.buffers.get_allocated_bytes();
  if (free_bytes < kRepeatBytes) {
    fail(Rule::budget, "needs ", kRepeatBytes,
         " unallocated bytes for scratch, but InitBuffer left ", free_bytes,
         ". Allocate less, or pass a scratch tensor");
  }
  return {};
}

}  // namespace

void run_math_routine(const MathRoutine& routine, SourceLocation location) {
  Core& core = issue(Pipe::v, routine.name, location);
  const std::string_view name = routine.name;
  const ElementType type = routine.dst.type;
  (name == "Power" ? ElementTypeSet{ElementType::f16, ElementType::f32, ElementType::i32}
                   : kFloatTypes)
      .check_supported(type);
  const Function function =
      type == ElementType::i32
          ? compute_integer_power
          : std::ranges::find(kFunctions, name, &std::pair<std::string_view, Function>::first)
                ->second;

  const auto& [a, b] = routine.arguments;
  const std::int64_t count = routine.count != MathRoutine::kWholeSource
                                 ? routine.count
                                 : (a.is_scalar ? b : a).tensor.size();
  const int element_bytes = get_element_bytes(type);
  const Range dst =
      core.access_tensor(routine.dst, "destination", count * element_bytes, AccessKind::write);
  const Range scratch = access_scratch(core, routine.scratch);
  check_disjoint(core, dst, scratch, "destination and scratch");
  for (const MathArgument& argument : routine.arguments) {
    if (argument.is_scalar) continue;
    const Range source =
        core.access_tensor(argument.tensor, "source", count * element_bytes, AccessKind::read);
    check_disjoint(core, source, scratch, "source and scratch");
    if (name != "Trunc" || source.begin != dst.begin)
      check_disjoint(core, source, dst, "source and destination");
  }

  for (std::int64_t i = 0; i < count; ++i) {
    std::uint64_t undefined = 0;
    const auto load_argument = [&](const MathArgument& argument) {
      if (argument.is_scalar) return argument.scalar;
      const std::uint64_t address = argument.tensor.address + i * element_bytes;
      undefined |= core.local_memory.get_undefined_bits(8 * address, 8 * element_bytes);
      return load(type, core.local_memory.get_pointer(address));
    };
    store(type, core.local_memory.get_pointer(dst.begin), i,
          function(load_argument(a), load_argument(b)));
    core.local_memory.set_undefined_bits(8 * (dst.begin + i * element_bytes), 8 * element_bytes,
                                         undefined != 0 ? ~0ULL : 0);
  }
  core.local_memory.set_defined(scratch, false);
  core.add_cycles(kAssumedInstructionCount * ceil_div(count * element_bytes, kRepeatBytes));
}

void arange(const LocalView& dst, double first, double step, std::int64_t count,
            SourceLocation location) {
  Core& core = issue(Pipe::v, "Arange", location);
  kArithmeticTypes.check_supported(dst.type);
  check_range("count", count, 0, INT32_MAX);
  const Range range = core.access_tensor(dst, "destination", count * get_element_bytes(dst.type),
                                         AccessKind::write);
  for (std::int64_t i = 0; i < count; ++i) {
    store(dst.type, core.local_memory.get_pointer(range.begin), i,
          first + step * static_cast<double>(i));
  }
  core.local_memory.set_defined(range, true);
  core.add_cycles(ceil_div(range.size(), kRepeatBytes));
}

}  // namespace tilewise::sim::detail
