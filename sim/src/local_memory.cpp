#include "local_memory.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace tilewise::sim {
namespace {

const std::array<std::uint32_t, 1024>& get_random_fill() {
  static const auto words = [] {
    std::array<std::uint32_t, 1024> values{};
    std::ranges::generate(values, std::mt19937());
    return values;
  }();
  return words;
}

constexpr std::uint64_t make_low_mask(int bit_count) {
  return ~std::uint64_t{0} >> (64 - bit_count);
}

}  // namespace

LocalMemory::LocalMemory(std::int64_t bytes)
    : data_(new HostCacheLine[ceil_div(bytes + kPaddingBytes, sizeof(HostCacheLine))]),
      block_states_(ceil_div(bytes, kBlockBytes), kUndefined),
      shadow_(new std::uint8_t[bytes + kPaddingBytes]) {
  for (std::int64_t offset = 0; offset < bytes + kPaddingBytes;
       offset += sizeof get_random_fill()) {
    std::memcpy(get_pointer(offset), &get_random_fill(),
                std::min<std::size_t>(sizeof get_random_fill(), bytes + kPaddingBytes - offset));
  }
}

std::uint8_t* LocalMemory::expand_shadow(std::uint64_t address) {
  std::uint8_t& state = block_states_[address / kBlockBytes];
  if (state != kMixed)
    std::memset(&shadow_[address / kBlockBytes * kBlockBytes], state, kBlockBytes);
  state = kMixed;
  return &shadow_[address];
}

void LocalMemory::set_partial_block_state(Range range, BlockState state) {
  if (range.begin < range.end && block_states_[range.begin / kBlockBytes] != state) {
    std::memset(expand_shadow(range.begin), state, range.size());
  }
}

void LocalMemory::set_defined(Range range, bool defined) {
  const BlockState state = defined ? kDefined : kUndefined;
  const std::uint64_t first =
      std::min<std::uint64_t>(round_up(range.begin, kBlockBytes), range.end);
  const std::uint64_t last = std::max(range.end / kBlockBytes * kBlockBytes, first);
  set_partial_block_state({range.begin, first}, state);
  std::memset(block_states_.data() + first / kBlockBytes, state, (last - first) / kBlockBytes);
  set_partial_block_state({last, range.end}, state);
}

std::uint64_t LocalMemory::find_first_undefined(Range range) const {
  const std::uint64_t end = ceil_div(range.end, kBlockBytes);
  std::uint8_t combined_state = 0;
  for (std::uint64_t block = range.begin / kBlockBytes; block < end; ++block)
    combined_state |= block_states_[block];
  for (std::uint64_t address = range.begin; combined_state != 0 && address < range.end;) {
    const std::uint8_t state = block_states_[address / kBlockBytes];
    if (state == kUndefined || (state == kMixed && shadow_[address] != 0)) return address;
    address = state == kDefined ? round_up(address + 1, kBlockBytes) : address + 1;
  }
  return range.end;
}

void LocalMemory::move_bytes(std::uint64_t dst, std::uint64_t src, std::uint64_t bytes) {
  std::memmove(get_pointer(dst), get_pointer(src), bytes);
  if (is_defined(Range::from_size(src, bytes)))
    return set_defined(Range::from_size(dst, bytes), true);
  for (std::uint64_t i = 0; i < bytes; ++i) {
    set_undefined_bits(8 * (dst + i), 8, get_undefined_bits(8 * (src + i), 8));
  }
}

std::uint64_t LocalMemory::get_undefined_bits(std::uint64_t bit_address, int bit_count) const {
  const std::uint8_t state = block_states_[bit_address / 8 / kBlockBytes];
  if (state != kMixed) return state == kDefined ? 0 : make_low_mask(bit_count);
  std::uint64_t word = 0;
  std::memcpy(&word, &shadow_[bit_address / 8], sizeof word);
  return word >> bit_address % 8 & make_low_mask(bit_count);
}

void LocalMemory::set_undefined_bits(std::uint64_t bit_address, int bit_count,
                                     std::uint64_t undefined) {
  const std::uint64_t changed =
      (undefined & make_low_mask(bit_count)) ^ get_undefined_bits(bit_address, bit_count);
  if (changed == 0) return;
  std::uint8_t* const shadow = expand_shadow(bit_address / 8);
  for (int i = 0; i < bit_count; i += 8) shadow[i / 8] ^= changed << bit_address % 8 >> i;
}

}  // namespace tilewise::sim
