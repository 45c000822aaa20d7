#include <vector>

namespace shop {
struct alignas(256) Wide {
  char bytes[512];
};
void *volatile kept;

__attribute__((noipa)) void by_new() { kept = new char[3001]; }
__attribute__((noipa)) void by_aligned_new() { kept = new Wide; }
__attribute__((noipa)) void by_vector(int count) { kept = new std::vector<int>(count); }
__attribute__((noipa)) void by_nothing() {
  kept = new int[9];
  delete[] static_cast<int *>(kept);
}
} // namespace shop

int main() {
  shop::by_new();
  shop::by_aligned_new();
  shop::by_vector(1000);
  shop::by_nothing();
}
