#pragma once

#include <memory>

#include "backend/docker/launcher.h"
#include "backend/docker/work_queue.h"

namespace glovebox::docker {

// Creates a session's volumes and starts its containers. A failure removes them again.
// `queue` must outlive the session.
absl::StatusOr<std::unique_ptr<Session>> StartSession(Launcher launcher, WorkQueue& queue);

// One whose volumes exist already. Contacts nothing.
std::unique_ptr<Session> ReopenSession(Launcher launcher, WorkQueue& queue);

}  // namespace glovebox::docker
