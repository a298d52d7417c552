#pragma once

#include "backend/repo/scan.h"

namespace glovebox::repo {

// New and changed files are held in memory while a patch is made, so their total is bounded.
inline constexpr uint64_t kMaxChangedBytes = uint64_t{256} << 20U;

// Stores the changed files of the workspace at `root`, as raw bytes, and returns the tree that is
// the baseline with those changes.
absl::StatusOr<git_oid> WriteSnapshot(const Repository& repository, int root,
                                      const Listing& baseline, const Scan& scan);

// "'a' (2 MiB), 'b' (1 MiB)": the largest few of `sizes`.
std::string LargestPaths(std::vector<std::pair<uint64_t, std::string>> sizes);

}  // namespace glovebox::repo
