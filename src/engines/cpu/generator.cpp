#include "kernels/cpu/generator.h"

#include <fstream>
#include <iostream>

#include "engines/cpu/sample_kernels.h"
#include "engines/cpu/source.h"

namespace tilewise::cpu {

int run_generator(std::initializer_list<detail::Operator> operators, int argc, char** argv) try {
  SampleKernels kernels;
  for (const detail::Operator& op : operators) kernels.merge(list_sample_kernels(op));

  struct SourceFile {
    std::vector<ir::Program> programs;
    std::vector<OperandClasses> classes;
  };
  std::vector<SourceFile> sources(argc / 2);
  std::size_t kernel_count = 0;
  for (const auto& [key, program] : kernels) {
    SourceFile& source = sources.at(kernel_count++ % sources.size());
    source.programs.push_back(program);
    source.classes.push_back({key.row_input_count});
  }
  for (std::size_t i = 0; i < sources.size(); ++i) {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(argv[2 * i + 2]);
    file << generate_source(sources[i].programs, argv[2 * i + 1], sources[i].classes) << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}

}  // namespace tilewise::cpu
