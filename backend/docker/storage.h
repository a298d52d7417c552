#pragma once

#include <string>
#include <vector>

#include "backend/docker/gates.h"
#include "backend/docker/options.h"

namespace glovebox::docker {

// Looks at the filesystems that hold the engine's volumes and the daemon's state: whether the
// volumes have a bounded one to themselves, and whether both are encrypted with no stored key.
std::vector<Finding> JudgeStorage(const std::string& engine_root, const Options& options);

}  // namespace glovebox::docker
