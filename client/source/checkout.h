// From a local repository to a session.
#pragma once

#include <string>

#include "client/lib/client.h"

namespace glovebox::client {

struct Checkout {
  std::string folder;
  std::string revision = {};  // Default: HEAD.
};

// Uploads the checkout's commit, and nothing else of the repository, and creates a session from
// it. The commit must be HEAD. `request` gives everything but the source and the commit.
absl::StatusOr<v1::CreateSessionResponse> CreateFromRepository(Client& client,
                                                               const Checkout& checkout,
                                                               v1::CreateSessionRequest request);

// Sets the request's manifest and fingerprint exclusions from a CodeNib manifest in JSON.
absl::Status ApplyManifest(absl::string_view json, v1::CreateSessionRequest& request);

}  // namespace glovebox::client
