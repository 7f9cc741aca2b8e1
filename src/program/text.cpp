#include "program/text.h"

#include <algorithm>
#include <charconv>

#include "program/axes.h"
#include "program/dtypes.h"
#include "program/operations.h"
#include "program/validate.h"
#include "program/value_checks.h"
#include "throw_error.h"
#include "tilewise/tensor_view.h"

namespace tilewise::ir {
namespace {

constexpr std::string_view kHeader = "tilewise program 2\n";
constexpr std::string_view kPrecisionNames[] = {"half", "float32", "float64"};

/// Whether a message holds it as it is. Any other byte is written as % and two hexadecimal digits.
bool is_unescaped(char character) {
  return character >= ' ' && character <= '~' && character != '"' && character != '%';
}

/// The one definition of the syntax after a node's arguments. `text` writes or reads each part.
template <class Text>
void visit_immediates(Text& text, Node& node) {
  switch (node.opcode) {
    case Opcode::load:
    case Opcode::store:
      return text.visit_integer(" operand ", node.fields[node.opcode == Opcode::load ? 0 : 1]);
    case Opcode::scalar:
    case Opcode::exponent:
      text.visit_integer(" slot ", node.fields[0]);
      return text.visit_optional_integer(" minus ", node.fields[1]);
    case Opcode::literal:
      return text.visit_literal(node);
    case Opcode::precision:
      return text.visit_precision(node.fields[0]);
    case Opcode::realign:
      text.visit_axes(" from", node.fields[1]);
      return text.visit_axes(" to", node.fields[2]);
    case Opcode::check:
      return text.visit_message(node);
    default:
      if (is_reduction(node) || is_half_or_join(node) || node.opcode == Opcode::count) {
        text.visit_axes(" axes", node.axes);
      }
  }
}

class TextWriter {
 public:
  std::string write(const Program& program) && {
    text_ = kHeader;
    for (std::size_t i = 0; i < program.operands.size(); ++i) write_operand(i, program.operands[i]);
    for (std::size_t id = 0; id < program.nodes.size(); ++id) {
      Node node = program.nodes[id];
      if (node.type != Type::none) text_ += '%' + std::to_string(id) + " = ";
      text_ += get_operation(node.opcode).name;
      for (const NodeId argument : get_arguments(node)) visit_integer(" %", argument);
      visit_immediates(*this, node);
      text_ += '\n';
    }
    return std::move(text_);
  }

  void visit_integer(const char* label, std::size_t value) {
    text_ += label + std::to_string(value);
  }

  void visit_optional_integer(const char* label, std::uint32_t value) {
    if (value != 0) visit_integer(label, value);
  }

  void visit_literal(const Node& node) {
    std::array<char, 32> digits{' '};
    std::to_chars(digits.data() + 1, digits.data() + digits.size(), get_literal_value(node));
    text_ += digits.data();
  }

  void visit_message(const Node& node) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    text_ += " \"";
    for (const char character : get_message(node)) {
      const auto byte = static_cast<unsigned char>(character);
      if (is_unescaped(character)) {
        text_ += character;
      } else {
        text_ += {'%', kDigits[byte / 16], kDigits[byte % 16]};
      }
    }
    text_ += '"';
  }

  void visit_precision(std::uint32_t precision) { (text_ += ' ') += kPrecisionNames[precision]; }

  void visit_axes(const char* label, std::uint32_t axes) {
    text_ += label;
    for (int axis = kMaxRank - 1; axis >= 0; --axis) {
      if (has_axis(static_cast<Axes>(axes), axis)) visit_integer(" -", axis + 1);
    }
  }

 private:
  void write_operand(std::size_t index, const ProgramOperand& operand) {
    visit_integer("operand ", index);
    text_ += ' ' + to_string(operand.dtype);
    for (int axis = operand.rank - 1; axis >= 0; --axis) {
      text_ += has_axis(operand.axes, axis) ? "[n]" : "[1]";
    }
    if (operand.is_read) text_ += " read";
    if (operand.is_written) text_ += " written";
    text_ += '\n';
  }

  std::string text_;
};

class TextReader {
 public:
  explicit TextReader(std::string_view text) : text_(text), rest_(text) {}

  Program read() && {
    require(try_skip(kHeader));
    Program program;
    while (try_skip("operand ")) program.operands.push_back(read_operand(program.operands.size()));
    while (!rest_.empty()) program.nodes.push_back(read_node(program));
    return program;
  }

  void visit_integer(const char* label, std::uint32_t& value) {
    require(try_skip(label));
    value = read_number<std::uint32_t>();
  }

  void visit_optional_integer(const char* label, std::uint32_t& value) {
    if (try_skip(label)) value = read_number<std::uint32_t>();
  }

  void visit_literal(Node& node) {
    require(try_skip(" "));
    node = make_literal_node(read_number<double>());
  }

  void visit_message(Node& node) {
    require(try_skip(" \""));
    std::string message;
    while (!try_skip("\"")) message += read_message_character();
    node.fields[2] = intern_message(message);
  }

  void visit_precision(std::uint32_t& precision) {
    require(try_skip(" "));
    precision = std::ranges::find(kPrecisionNames, read_word()) - std::begin(kPrecisionNames);
    require(precision < std::size(kPrecisionNames));
  }

  template <class T>
  void visit_axes(const char* label, T& axes) {
    require(try_skip(label));
    while (try_skip(" -")) {
      const int position = read_number<int>();
      require(position >= 1 && position <= kMaxRank);
      axes |= 1 << (position - 1);
    }
  }

 private:
  ProgramOperand read_operand(std::size_t index) {
    require(read_number<std::uint16_t>() == index && try_skip(" "));
    const std::optional<DType> dtype = find_dtype(read_word());
    if (!dtype) throw_syntax_error();
    ProgramOperand operand{*dtype};
    while (rest_.starts_with('[')) {
      const bool is_varying = try_skip("[n]");
      require((is_varying || try_skip("[1]")) && ++operand.rank <= kMaxRank);
      operand.axes = static_cast<Axes>(operand.axes << 1 | (is_varying ? 1 : 0));
    }
    operand.is_read = try_skip(" read");
    operand.is_written = try_skip(" written");
    require(try_skip("\n"));
    return operand;
  }

  Node read_node(const Program& program) {
    if (try_skip("%")) require(read_number<NodeId>() == program.nodes.size() && try_skip(" = "));
    const auto operation = std::ranges::find(get_operations(), read_word(), &Operation::name);
    require(operation != get_operations().end());
    Node node{operation->opcode, operation->signature.result};
    for (NodeId& argument : get_arguments(node)) visit_integer(" %", argument);
    visit_immediates(*this, node);
    if (node.opcode == Opcode::load || node.opcode == Opcode::store) {
      const int index = get_operand(node);
      require(index >= 0 && index < std::ssize(program.operands));
      node = node.opcode == Opcode::load
                 ? make_load_node(index, program.operands[index])
                 : make_store_node(node.fields[0], index, program.operands[index]);
    }
    require(try_skip("\n"));
    return node;
  }

  bool try_skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char read_message_character() {
    const bool is_escaped = try_skip("%");
    const std::size_t length = is_escaped ? 2 : 1;
    require(rest_.size() >= length);
    auto byte = static_cast<unsigned char>(rest_[0]);
    const char* const end = rest_.data() + length;
    require(is_escaped ? std::from_chars(rest_.data(), end, byte, 16).ptr == end
                       : is_unescaped(rest_[0]));
    rest_.remove_prefix(length);
    return static_cast<char>(byte);
  }

  std::string_view read_word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" [\n"));
    rest_.remove_prefix(word.size());
    return word;
  }

  template <class T>
  T read_number() {
    T value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    require(error == std::errc());
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  void require(bool is_valid) const {
    if (!is_valid) throw_syntax_error();
  }

  [[noreturn]] void throw_syntax_error() const {
    const auto line = 1 + std::count(text_.data(), rest_.data(), '\n');
    detail::throw_error<ValueError>("Program", "line ", line, " is not valid in the format '",
                                    kHeader.substr(0, kHeader.size() - 1), "'");
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

std::string to_text(const Program& program) { return TextWriter().write(program); }

Program parse_tensor_program(std::string_view text) {
  Program program = TextReader(text).read();
  validate_tensor_program(program);
  return program;
}

}  // namespace tilewise::ir
