#pragma once

#include "backend/repo/scan.h"
#include "backend/repo/source.h"

namespace glovebox::repo {

// New and changed files are held in memory while a patch is made, so their total is bounded.
inline constexpr uint64_t kMaxChangedBytes = uint64_t{256} << 20U;

// A state of the workspace, as each path at which it differs from the source's listing.
using Delta = std::map<std::string, std::optional<Entry>>;

// Stores the changed files of the workspace at `root`, as raw bytes. With `scope`, only those of
// that submodule, or of the repository itself if it is empty; the others' entries then have no id.
absl::StatusOr<Delta> StoreChanges(const Repository& repository, int root, const Source& source,
                                   const Scan& scan, const std::optional<std::string>& scope);

// The tree of the submodule `scope`, or of the repository itself, in the state `delta`. As in a
// commit, it has only pointers for unchanged LFS files and only commits for its own submodules.
absl::StatusOr<git_oid> WriteTree(const Repository& repository, const Source& source,
                                  const std::string& scope, const Delta& delta);

// "'a' (2 MiB), 'b' (1 MiB)": the largest few of `sizes`.
std::string LargestPaths(std::vector<std::pair<uint64_t, std::string>> sizes);

}  // namespace glovebox::repo
