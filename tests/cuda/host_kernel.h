// A kernel that the fake NVRTC has compiled for the host, as the fake driver sees it.
#pragma once

struct HostKernel {
  int parameter_count;
  unsigned long parameter_sizes[8];
  void (*run_block)(void** parameters, unsigned block, unsigned thread_count);
};
