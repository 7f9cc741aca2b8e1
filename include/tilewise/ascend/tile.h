// The entry points' value type: a tile of floats in the core's buffer, or a constant.
//
// Each operation issues vector instructions to a Machine. The kernel's executes them, and the
// host's drops them, to count buffers. Operands are taken by value, so that a temporary's slot is
// free again before the result needs one.
#pragma once

#include "tilewise/ascend/composite.h"
#include "tilewise/ascend/slots.h"

namespace tilewise::ascend {

// clang-format off
enum class Opcode {
  copy, abs, sqrt, exp, ln,
  add, sub, mul, div, min, max, bit_and, bit_or,
  equal, less, less_equal, greater, greater_equal, mask_and, mask_or,
  select,
  scale_and_add,  // dst = dst * a + b
  add_scaled,     // dst = dst + a * b, for a constant b
};
// clang-format on

struct Source {
  int slot = Slots::kNone;
  float constant = 0;

  __aicore__ inline bool is_constant() const { return slot == Slots::kNone; }
};

/// Shares a slot.
template <class Machine>
class Holder {
 public:
  __aicore__ inline explicit Holder(Source source) : source_(source) {}
  __aicore__ inline Holder(const Holder& other) : source_(other.source_) {
    if (!source_.is_constant()) Machine::slots().hold(source_.slot);
  }
  __aicore__ inline Holder(Holder&& other) noexcept : source_(other.source_) { other.source_ = {}; }
  __aicore__ inline Holder& operator=(Holder other) {
    use();
    source_ = other.source_;
    other.source_ = {};
    return *this;
  }
  __aicore__ inline ~Holder() { use(); }

  /// Gives up the value, for an instruction that reads it at once.
  __aicore__ inline Source use() {
    const Source source = source_;
    if (!source.is_constant()) Machine::slots().release(source.slot);
    source_ = {};
    return source;
  }

 private:
  Source source_;
};

/// The last use of a named value.
template <class V>
__aicore__ inline V last(V& value) {
  return static_cast<V&&>(value);
}

template <class Machine>
struct Mask : Holder<Machine> {
  using Holder<Machine>::Holder;

  template <Opcode Code>
  __aicore__ inline static Mask of(Source a, Source b) {
    const int slot = Machine::slots().take_mask();
    Machine::template issue<Code>(slot, a, b, {});
    return Mask(Source{slot});
  }

  __aicore__ inline friend Mask operator&(Mask a, Mask b) {
    return of<Opcode::mask_and>(a.use(), b.use());
  }
  __aicore__ inline friend Mask operator|(Mask a, Mask b) {
    return of<Opcode::mask_or>(a.use(), b.use());
  }
};

// The operations are friends, not templates, so that a float converts in any position.
#define TILEWISE_UNARY(name, code) \
  __aicore__ inline friend Tile name(Tile a) { return of<Opcode::code>(a.use()); }
#define TILEWISE_BINARY(name, code) \
  __aicore__ inline friend Tile name(Tile a, Tile b) { return of<Opcode::code>(a.use(), b.use()); }
#define TILEWISE_COMPARISON(name, code)                                \
  __aicore__ inline friend Mask<Machine> name(Tile a, Tile b) {        \
    return Mask<Machine>::template of<Opcode::code>(a.use(), b.use()); \
  }

template <class Machine>
class Tile : public Holder<Machine>, public Composite<Tile<Machine>> {
 public:
  __aicore__ inline Tile(float constant = 0) : Holder<Machine>(Source{Slots::kNone, constant}) {}

  __aicore__ inline static Tile load(int operand, Format format) {
    if (format == Format::float32) return in(Machine::slots().take_input(operand));
    const int slot = Machine::slots().take_tile();
    Machine::widen(slot, operand);
    return in(slot);
  }

  __aicore__ inline void store(int operand, Format format) {
    const Source value = this->use();
    if (format != Format::float32) {
      return Machine::narrow(operand,
                             value.is_constant() ? of<Opcode::copy>(value).use().slot : value.slot);
    }
    const int place = Slots::kFirstOutput + operand;
    if (value.slot == place) return;
    Machine::template issue<Opcode::copy>(place, value, {}, {});
    if (!value.is_constant()) Machine::slots().aim(value.slot, operand);
  }

  TILEWISE_UNARY(abs, abs)
  TILEWISE_UNARY(sqrt, sqrt)
  TILEWISE_UNARY(rough_sqrt, sqrt)
  TILEWISE_UNARY(exp, exp)
  TILEWISE_UNARY(log, ln)
  TILEWISE_BINARY(operator+, add)
  TILEWISE_BINARY(operator-, sub)
  TILEWISE_BINARY(operator*, mul)
  TILEWISE_BINARY(operator/, div)
  TILEWISE_BINARY(min, min)
  TILEWISE_BINARY(max, max)
  TILEWISE_COMPARISON(operator==, equal)
  TILEWISE_COMPARISON(operator<, less)
  TILEWISE_COMPARISON(operator<=, less_equal)
  TILEWISE_COMPARISON(operator>, greater)
  TILEWISE_COMPARISON(operator>=, greater_equal)

  __aicore__ inline friend Tile operator-(Tile a) { return last(a) * -1.0f; }

  __aicore__ inline friend Tile clamp(Tile x, Tile low, Tile high) {
    return min(max(last(x), last(low)), last(high));
  }

  __aicore__ inline friend Tile copysign(Tile size, Tile sign) {
    Tile sign_bit = of<Opcode::bit_and>(sign.use(), {Slots::kNone, -0.0f});
    Tile magnitude = abs(last(size));
    return of<Opcode::bit_or>(magnitude.use(), sign_bit.use());
  }

  __aicore__ inline friend Tile select(Mask<Machine> mask, Tile yes, Tile no) {
    return of<Opcode::select>(yes.use(), no.use(), mask.use());
  }

  /// One instruction, where an operand dies here and can be overwritten.
  __aicore__ inline friend Tile mul_add(Tile a, Tile b, Tile c) {
    Slots& slots = Machine::slots();
    const Source x = a.use(), y = b.use(), z = c.use();
    if (slots.is_free(x.slot)) return over<Opcode::scale_and_add>(x, y, z);
    if (slots.is_free(y.slot)) return over<Opcode::scale_and_add>(y, x, z);
    if (slots.is_free(z.slot) && y.is_constant()) return over<Opcode::add_scaled>(z, x, y);
    if (slots.is_free(z.slot) && x.is_constant()) return over<Opcode::add_scaled>(z, y, x);
    if (!z.is_constant()) slots.hold(z.slot);
    Tile addend(z);
    return of<Opcode::mul>(x, y) + last(addend);
  }

 private:
  __aicore__ inline explicit Tile(Source held) : Holder<Machine>(held) {}
  __aicore__ inline static Tile in(int slot) { return Tile(Source{slot}); }

  template <Opcode Code>
  __aicore__ inline static Tile of(Source a, Source b = {}, Source mask = {}) {
    const int slot = Machine::slots().take_tile();
    Machine::template issue<Code>(slot, a, b, mask);
    return in(slot);
  }

  template <Opcode Code>
  __aicore__ inline static Tile over(Source dying, Source a, Source b) {
    Machine::slots().hold(dying.slot);
    Machine::template issue<Code>(dying.slot, a, b, {});
    return in(dying.slot);
  }
};

#undef TILEWISE_UNARY
#undef TILEWISE_BINARY
#undef TILEWISE_COMPARISON

}  // namespace tilewise::ascend
