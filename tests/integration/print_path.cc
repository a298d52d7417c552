// The only program in the tests' tiny image.
#include <cstdio>
#include <cstdlib>

int main() {
  const char* path = std::getenv("PATH");
  return path != nullptr && std::puts(path) >= 0 ? 0 : 1;
}
