// The runtimes that commands can have, and how they differ. Glovebox's own containers, which run
// none of the workspace's code, always have the engine's default.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "backend/docker/options.h"
#include "backend/sandbox/session.h"

namespace glovebox::docker {

struct Runtime {
  const char* name;         // As a request gives it.
  const char* engine_name;  // As the engine knows it. Empty for its default.
  // Its kernel is a host process, and has no cgroup inside. So its limits are those of a Scope, its
  // namespaces are its own by construction, and it can share no network.
  bool own_kernel;
};

// Empty or unknown names give the engine's default.
const Runtime& RuntimeNamed(const std::string& name);

// The names that a request may give, on an engine with these runtimes.
std::vector<std::string> UsableRuntimes(const Options& options,
                                        const std::set<std::string>& engines);
// The name for `shape`, whose own may be empty. Refuses what that runtime cannot do.
absl::StatusOr<std::string> ChooseRuntime(const Options& options,
                                          const std::set<std::string>& engines, const Shape& shape);

// The cgroup's limit. A kernel of its own keeps `pids` itself, and takes several host threads for
// each.
uint64_t HostTasks(const Runtime& runtime, uint64_t pids);

}  // namespace glovebox::docker
