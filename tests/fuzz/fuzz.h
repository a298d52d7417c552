// What the fuzz targets share. Each checks properties, besides not crashing.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/string_view.h"

namespace glovebox::fuzz {

inline void Require(bool condition, const char* property) {
  if (condition) return;
  std::fprintf(stderr, "this does not hold: %s\n", property);
  std::abort();
}

// Each target defines it.
void Try(absl::string_view input);

}  // namespace glovebox::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers): each program has one source file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  glovebox::fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
