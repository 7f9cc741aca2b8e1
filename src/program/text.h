// The text form of a Program. torch.export stores it, so every released version must stay readable.
#pragma once

#include <string_view>

#include "program/program.h"

namespace tilewise::ir {

/// It identifies the Program. Its first line holds the format's version.
std::string to_text(const Program& program);

/// Throws ValueError unless `text` is that of a valid tensor Program.
Program parse_tensor_program(std::string_view text);

}  // namespace tilewise::ir
