#pragma once

#include "absl/strings/string_view.h"

namespace glovebox::repo {

// Heuristics, by a file's first bytes and its name. They catch what a build leaves behind, and
// not what someone has set out to hide: anything can be packed, encoded or renamed.

// A native program or library, WebAssembly, Java or Python bytecode, or a script with "#!".
bool LooksExecutable(absl::string_view content);
// A Python pickle, or one of the formats that are known to wrap one.
bool LooksPickled(absl::string_view name, absl::string_view content);

}  // namespace glovebox::repo
