#pragma once

#include <vector>

#include "backend/docker/gates.h"
#include "backend/docker/spec.h"
#include "backend/wire/guest.pb.h"

namespace glovebox::docker {

// Compares what a container's PID 1 saw with what was asked for. An engine can drop a setting
// without a word, so this, not the request, is what the promises rest on.
std::vector<Finding> JudgeConfinement(const wire::Confinement& seen, const ContainerSpec& spec,
                                      const Options& options);

}  // namespace glovebox::docker
