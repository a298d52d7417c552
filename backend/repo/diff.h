#pragma once

#include "backend/repo/git.h"

namespace glovebox::repo {

struct Patch {
  std::string bytes;
  uint64_t changed_files = 0;
};

// The patch that `git apply` needs to turn one tree into the other. It is whole or absent: beyond
// `max_bytes` the error names the largest paths. `repository` must be private and bare, or its
// attributes would alter the patch.
absl::StatusOr<Patch> DiffTrees(const Repository& repository, const git_oid& from,
                                const git_oid& to, uint64_t max_bytes);

}  // namespace glovebox::repo
