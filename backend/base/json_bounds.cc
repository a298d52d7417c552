#include "backend/base/json_bounds.h"

#include <vector>

namespace glovebox {

bool Fits(absl::string_view json, const JsonBounds& most) {
  std::vector<size_t> keys;  // Of each open object or array.
  size_t values = 1;
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
      continue;
    }
    if (c == '[' || c == '{') keys.push_back(0);
    if (keys.empty()) continue;
    if (c == '[' || c == '{' || c == ',') ++values;
    if (c == ':') ++keys.back();
    if (keys.size() > most.depth || keys.back() > most.keys || values > most.values) return false;
    if (c == ']' || c == '}') keys.pop_back();
  }
  return true;
}

}  // namespace glovebox
