#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace glovebox::toolbox {

// Why `wanted` is not in `text`, and what to do: one line, for an error. Both have LF line endings.
std::string ExplainMiss(absl::string_view text, absl::string_view wanted,
                        absl::string_view replacement);

}  // namespace glovebox::toolbox
