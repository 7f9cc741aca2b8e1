#include <vector>

#include "own.h"

int main() {
  std::vector<float> mean{8}, outliers{0};
  probes::running_mean(mean, outliers, std::vector{4.0f}, {.weight = 0.25f});
  return mean[0] == 7 && outliers[0] == 1 ? 0 : 1;
}
