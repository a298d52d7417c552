// A session's whole provisioning stage, by a recipe.
//
//   PrepareRequest(recipe, request);
//   GB_ASSIGN_OR_RETURN(const auto session, CreateFromRepository(client, checkout, request));
//   GB_RETURN_IF_ERROR(Provision(client, session, checkout, recipe, {"cache"}).status());
#pragma once

#include "client/provision/recipe.h"
#include "client/source/checkout.h"

namespace glovebox::provision {

// Makes it unsealed, and gives it the recipe's variables where it has none of those names.
void PrepareRequest(const Recipe& recipe, v1::CreateSessionRequest& request);

struct Options {
  std::string snapshots = {};  // A SnapshotStore's folder. With none, the commands always run.
  bool save = true;            // Whether this job may add to it.
  ByteSink output = [](absl::string_view) { return absl::OkStatus(); };
  // Progress and the proxy's denials. It may be called from another thread.
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

struct Provisioned {
  std::string snapshot;  // The digest of the one that was imported or saved.
  bool imported = false;
  v1::SealSessionResponse sealed = {};
};

// Imports the snapshot or runs the commands, then builds and seals. After a failure, close the
// session.
absl::StatusOr<Provisioned> Provision(client::Client& client,
                                      const v1::CreateSessionResponse& session,
                                      const client::Checkout& checkout, const Recipe& recipe,
                                      const Options& options);

// What a person should hear of a seal, if anything.
std::string TrackedChanges(const v1::SealSessionResponse& sealed);

}  // namespace glovebox::provision
