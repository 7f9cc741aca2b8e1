// With TILEWISE_SIMULATOR=OFF the Ascend engine is unavailable, and a call says why.
#include <tilewise/tilewise.h>

#include <cstdio>
#include <string_view>
#include <vector>

int main() {
  constexpr tilewise::Engine kEngine = tilewise::Engine::ascend_sim;
  if (tilewise::is_available(kEngine)) return 1;
  std::vector<float> x(4);
  try {
    tilewise::softshrink(x, {}, x, kEngine);
  } catch (const tilewise::ValueError& error) {
    std::puts(error.what());
    return std::string_view(error.what()).ends_with("TILEWISE_SIMULATOR=OFF") ? 0 : 1;
  }
  return 1;
}
