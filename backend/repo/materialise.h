#pragma once

#include "backend/repo/stat_cache.h"
#include "backend/repo/tree.h"

namespace glovebox::repo {

// Writes the regular files of an admissible listing into the empty folder `root`, byte for byte:
// no attribute, filter or LFS pointer is acted on.
absl::Status Materialise(const Repository& repository, const Listing& listing, int root,
                         StatCache& cache);

}  // namespace glovebox::repo
