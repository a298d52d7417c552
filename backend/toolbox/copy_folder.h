#pragma once

#include <string>

#include "backend/base/status.h"

namespace glovebox::toolbox {

// Copies all that `from` holds into the empty folder `to`, with its modes, mtimes and holes. No
// symlink is followed, special files are skipped, and a hard link becomes a file of its own. What
// cannot be read is an error. Nothing may write to either meanwhile.
absl::Status CopyFolder(const std::string& from, const std::string& to);

}  // namespace glovebox::toolbox
