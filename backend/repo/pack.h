// Moving exactly one commit, with its trees and blobs and none of its history, as a Git pack.
#pragma once

#include "backend/base/fd.h"
#include "backend/repo/tree.h"

namespace glovebox::repo {

// Streams the pack for `commit`, whose tree `listing` lists.
absl::Status WritePack(const Repository& repository, const git_oid& commit, const Listing& listing,
                       const ByteSink& sink);

// Takes an untrusted pack into an empty repository, which must outlive it.
class PackReceiver {
 public:
  static absl::StatusOr<PackReceiver> Start(const Repository& repository);

  absl::Status Append(absl::string_view bytes);
  // Lists the commit's tree. Fails unless the objects hash to `commit`, and are all that came.
  absl::StatusOr<Listing> Finish(const git_oid& commit, const TreeLimits& limits);

 private:
  explicit PackReceiver(const Repository& repository) : repository_(&repository) {}

  const Repository* repository_;
  GitPtr<git_indexer, git_indexer_free> indexer_;
  git_indexer_progress progress_{};
};

}  // namespace glovebox::repo
