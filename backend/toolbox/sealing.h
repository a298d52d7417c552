// Telling what was there before the agent from the agent's work. `baseline` must be loaded, and no
// command may run meanwhile.
#pragma once

#include <set>

#include "backend/toolbox/baseline.h"
#include "glovebox/v1/provisioning.pb.h"

namespace glovebox::toolbox {

// The outermost files and folders of the workspace that hold nothing tracked, ignored or not.
absl::StatusOr<std::set<std::string>> UntrackedPaths(Baseline& baseline);

// From now on, those stay out of every patch and checkpoint.
absl::StatusOr<v1::SealSessionResponse> Seal(Baseline& baseline, bool revert_tracked);

}  // namespace glovebox::toolbox
