#include "backend/docker/runtimes.h"

#include <algorithm>
#include <array>

#include "backend/base/errors.h"
#include "backend/base/escape.h"

namespace glovebox::docker {
namespace {

constexpr std::array<Runtime, 2> kRuntimes = {
    {{"runc", "", false}, {"gvisor", "glovebox-runsc", true}}};

bool IsInstalled(const Runtime& runtime, const std::set<std::string>& engines) {
  return *runtime.engine_name == '\0' || engines.contains(runtime.engine_name);
}

bool IsWeaker(const Runtime& runtime, const Options& options) {
  return !runtime.own_kernel && RuntimeNamed(options.runtime).own_kernel;
}

}  // namespace

const Runtime& RuntimeNamed(const std::string& name) {
  const auto* found = std::find_if(kRuntimes.begin(), kRuntimes.end(),
                                   [&](const Runtime& runtime) { return name == runtime.name; });
  return found != kRuntimes.end() ? *found : kRuntimes[0];
}

std::vector<std::string> UsableRuntimes(const Options& options,
                                        const std::set<std::string>& engines) {
  std::vector<std::string> names;
  for (const Runtime& runtime : kRuntimes) {
    if (IsInstalled(runtime, engines) && !IsWeaker(runtime, options))
      names.emplace_back(runtime.name);
  }
  return names;
}

absl::StatusOr<std::string> ChooseRuntime(const Options& options,
                                          const std::set<std::string>& engines,
                                          const Shape& shape) {
  const std::string name = shape.runtime.empty() ? options.runtime : shape.runtime;
  const Runtime& runtime = RuntimeNamed(name);
  if (name != runtime.name)
    return Error(Reason::kBadRequest, "there is no runtime ", Quoted(name),
                 "; give runc or gvisor");
  if (IsWeaker(runtime, options)) {
    return Error(Reason::kRuntimeRefused, "this daemon's engine.runtime is ", options.runtime,
                 ", and a request cannot weaken that; leave the runtime out");
  }
  if (!IsInstalled(runtime, engines)) {
    return Error(Reason::kRuntimeRefused, "the engine has no runtime for ", name,
                 "; start dockerd with --add-runtime ", runtime.engine_name, "=", options.guest_dir,
                 "/", runtime.engine_name);
  }
  if (runtime.own_kernel && (shape.shared_loopback || shape.open_network)) {
    return Error(Reason::kRuntimeRefused, "under ", name,
                 " each command has a network stack of its own, which reaches nothing; leave out ",
                 shape.shared_loopback ? "--shared-loopback" : "--open-network", ", or use runc");
  }
  return name;
}

uint64_t HostTasks(const Runtime& runtime, uint64_t pids) {
  return runtime.own_kernel ? 8 * pids + 256 : pids;
}

}  // namespace glovebox::docker
