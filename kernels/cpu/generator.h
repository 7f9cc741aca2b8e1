// The program that tilewise_add_operators builds and runs, to write its operators' kernels.
#pragma once

#include <initializer_list>

#include "kernels/program/operator.h"

namespace tilewise::cpu {

/// The body of its main. The arguments are pairs of a table's name and the path of its source
/// file, among which the kernels are divided evenly.
int run_generator(std::initializer_list<detail::Operator> operators, int argc, char** argv);

}  // namespace tilewise::cpu
