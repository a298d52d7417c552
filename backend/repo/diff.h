#pragma once

#include "backend/repo/git.h"
#include "glovebox/v1/sessions.pb.h"

namespace glovebox::repo {

// The patch that `git apply` needs to turn one tree into the other. It is whole or absent: beyond
// `max_bytes` the error names the largest paths. `repository` must be private and bare, or its
// attributes would alter the patch; some trees are written to it.
// Sets all of the response but what concerns the workspace: `left_out` and the submodules.
absl::StatusOr<v1::GetDiffResponse> DiffTrees(const Repository& repository, const git_oid& from,
                                              const git_oid& to, uint64_t max_bytes);

}  // namespace glovebox::repo
