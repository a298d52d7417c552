// Reading JSON that comes from outside.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace glovebox {

struct JsonBounds {
  size_t depth = 32;
  size_t keys = SIZE_MAX;    // In one object.
  size_t values = SIZE_MAX;  // In all.
};

// Ask this before parsing JSON from outside. nlohmann-json has no bounds of its own, and with a
// callback to set some, it takes quadratic time. It does not check the syntax.
bool Fits(absl::string_view json, const JsonBounds& most);

// An object's member, or null if it is absent or `object` is none. It neither throws nor copies.
template <typename Json>
const Json& At(const Json& object, const char* key) {
  static const auto* const kNull = new Json();
  const auto found = object.find(key);
  return found == object.end() ? *kNull : *found;
}

}  // namespace glovebox
