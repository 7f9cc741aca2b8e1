#include "engines/ascend/kernel.h"

#include <algorithm>
#include <list>

#include "engines/ascend/issue.h"

namespace tilewise::ascend {
namespace {

// Copies treat every dtype as 16-bit words. Repeated, this one is a number near 1 in each dtype.
constexpr std::uint16_t kPadding = 0x3f80;

int round_up(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }

/// The elements that a core processes at once.
struct TileRange {
  std::int64_t begin;
  int count;
};

AscendC::GlobalTensor<std::uint16_t> get_global_words(std::byte* const* operands,
                                                      const Transfer& transfer, TileRange tile) {
  std::byte* const address = operands[transfer.operand] + tile.begin * transfer.element_bytes;
  AscendC::GlobalTensor<std::uint16_t> words;
  words.SetGlobalBuffer(reinterpret_cast<std::uint16_t*>(address));
  return words;
}

AscendC::DataCopyExtParams make_copy_params(int bytes) {
  return {1, static_cast<std::uint32_t>(bytes), 0, 0, 0};
}

/// Pads to the end of the last block.
void copy_in(const LocalBytes& buffer, std::byte* const* operands, const Transfer& input,
             TileRange tile) {
  const int bytes = tile.count * input.element_bytes;
  const auto padding_count = static_cast<std::uint8_t>((round_up(bytes, kBlockBytes) - bytes) / 2);
  AscendC::DataCopyPad(
      buffer[input.offset].ReinterpretCast<std::uint16_t>(),
      get_global_words(operands, input, tile), make_copy_params(bytes),
      AscendC::DataCopyPadExtParams<std::uint16_t>(true, 0, padding_count, kPadding));
}

/// Pads from the last block to the end of its repeat, since instructions run on whole repeats.
void pad_last_repeat(const LocalBytes& buffer, const Transfer& input, TileRange tile) {
  const int begin = round_up(tile.count * input.element_bytes, kBlockBytes);
  const int end = round_up(tile.count, kRepeatLanes) * input.element_bytes;
  if (begin == end) return;
  AscendC::Duplicate(buffer[input.offset + begin].ReinterpretCast<std::uint16_t>(), kPadding,
                     (end - begin) / 2);
}

void copy_out(const LocalBytes& buffer, std::byte* const* operands, const Transfer& output,
              TileRange tile) {
  AscendC::DataCopyPad(get_global_words(operands, output, tile),
                       buffer[output.offset].ReinterpretCast<std::uint16_t>(),
                       make_copy_params(tile.count * output.element_bytes));
}

void run_core(const LoweredProgram& program, std::byte* const* operands, const ir::Word* scalars) {
  const Plan& plan = program.plan;
  const auto buffer_count = static_cast<std::uint8_t>(plan.buffer_count);
  AscendC::TPipe pipe;
  // One queue in each direction holds all the operands, so their number costs no event ids.
  AscendC::TQue<AscendC::TPosition::VECIN, 1> input_queue;
  AscendC::TQue<AscendC::TPosition::VECOUT, 1> output_queue;
  AscendC::TBuf<AscendC::TPosition::VECCALC> work_buffer;
  pipe.InitBuffer(input_queue, buffer_count,
                  program.requirements.in_bytes * plan.elements_per_tile);
  pipe.InitBuffer(output_queue, buffer_count,
                  program.requirements.out_bytes * plan.elements_per_tile);
  pipe.InitBuffer(work_buffer, program.requirements.get_work_bytes(plan.elements_per_tile));
  TileContext context{{}, {}, work_buffer.Get<std::uint8_t>(), scalars, 0};

  const std::int64_t first = AscendC::GetBlockIdx() * plan.elements_per_core;
  const std::int64_t end = std::min(first + plan.elements_per_core, plan.count);
  for (std::int64_t begin = first; begin < end; begin += plan.elements_per_tile) {
    const TileRange tile{
        begin, static_cast<int>(std::min<std::int64_t>(end - begin, plan.elements_per_tile))};
    context.inputs = input_queue.AllocTensor<std::uint8_t>();
    for (const Transfer& input : program.inputs) copy_in(context.inputs, operands, input, tile);
    input_queue.EnQue(context.inputs);

    context.inputs = input_queue.DeQue<std::uint8_t>();
    context.outputs = output_queue.AllocTensor<std::uint8_t>();
    context.repeat_count = round_up(tile.count, kRepeatLanes) / kRepeatLanes;
    for (const Transfer& input : program.inputs) pad_last_repeat(context.inputs, input, tile);
    for (const Instruction& instruction : program.instructions) {
      issue_instruction(instruction, context);
    }
    input_queue.FreeTensor(context.inputs);
    output_queue.EnQue(context.outputs);

    context.outputs = output_queue.DeQue<std::uint8_t>();
    for (const Transfer& output : program.outputs)
      copy_out(context.outputs, operands, output, tile);
    output_queue.FreeTensor(context.outputs);
  }
}

}  // namespace

sim::Cost launch_kernel(const LoweredProgram& program, std::byte* const* operands,
                        const ir::Word* scalars, sim::Options options) {
  std::list<sim::Borrowed> memory;
  for (const auto* transfers : {&program.inputs, &program.outputs}) {
    for (const Transfer& transfer : *transfers) {
      memory.emplace_back(operands[transfer.operand], program.plan.count * transfer.element_bytes,
                          sim::SourceLocation::current());
    }
  }
  options.auto_sync = true;  // The kernel has no barriers between its vector instructions.
  return sim::launch(options, program.plan.cores, [&] { run_core(program, operands, scalars); });
}

}  // namespace tilewise::ascend
