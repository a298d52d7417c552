#pragma once

#include "backend/repo/tree.h"

namespace glovebox::repo {

// Refuses a tree whose workspace would not be simply its files: one with submodules, symlinks, or
// export-ignore or export-subst attributes. The error names the paths.
absl::Status CheckAdmissible(const Repository& repository, const Listing& listing);

}  // namespace glovebox::repo
