// Examining an image and deriving another from it, in containers that have no volume or network.
#pragma once

#include "backend/docker/helper_runs.h"

namespace glovebox::docker {

using Findings = std::vector<v1::ImageFinding>;

// What the launcher's image declares, and what its root can see.
absl::StatusOr<Findings> SurveyImage(Launcher& launcher, const Deadline& deadline);
// What a command finds in a new session, which this binds.
absl::StatusOr<Findings> TryImage(Session& session, const Deadline& deadline);

// Runs `command` as root on a writable root. If it succeeds, the result has the new image's id.
absl::StatusOr<Provider::Prepared> RunSetUp(Launcher& launcher, Command command,
                                            const ByteSink& output, const Deadline& deadline);

}  // namespace glovebox::docker
