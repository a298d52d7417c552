// Checking, on the control plane, what a worker returned.
#pragma once

#include <string>

#include "client/source/checkout.h"

namespace glovebox::client {

// Runs the real `git apply --check` on a fresh checkout of the commit, applies the patch to its
// index, and returns the resulting tree, which must be `expected_tree` unless that is empty.
// The repository is only read, and none of its hooks, filters or settings is used.
absl::StatusOr<std::string> VerifyPatch(const Checkout& checkout, absl::string_view patch,
                                        const std::string& expected_tree);

// Collects artifacts, checks every member's size and digest, and saves the zip with mode 0600.
// Never replaces a file. The result does not hold the zip.
absl::StatusOr<v1::CollectArtifactsResponse> SaveArtifacts(
    Client& client, const v1::CollectArtifactsRequest& request, const std::string& path);

}  // namespace glovebox::client
