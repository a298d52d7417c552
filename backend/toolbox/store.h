#pragma once

#include <optional>
#include <string>

#include "backend/repo/pack.h"
#include "backend/repo/stat_cache.h"
#include "backend/wire/toolbox.pb.h"

namespace glovebox::toolbox {

// A session's baseline, and the patches from it to the workspace. All that it keeps in memory is
// a cache, so a replacement for a dead toolbox carries on from the folder. Not thread-safe.
class Store {
 public:
  // `workspace` is an open folder that must outlive the store.
  Store(std::string folder, int workspace) : folder_(std::move(folder)), workspace_(workspace) {}

  absl::Status AppendPack(absl::string_view bytes);
  // Checks the pack and fills the empty workspace from it.
  absl::StatusOr<wire::Bound> Bind(const wire::Bind& request);
  // Writes nothing to disk. No command may run meanwhile.
  absl::StatusOr<v1::GetDiffResponse> Diff(const wire::Diff& request);

 private:
  absl::Status Open();

  const std::string folder_;
  const int workspace_;
  std::optional<repo::Repository> repository_;
  std::optional<repo::PackReceiver> receiver_;
  std::optional<repo::Listing> baseline_;
  repo::StatCache cache_;
};

}  // namespace glovebox::toolbox
