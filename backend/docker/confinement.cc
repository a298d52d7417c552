#include "backend/docker/confinement.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backend/base/paths.h"
#include "backend/base/units.h"
#include "backend/docker/runtimes.h"
#include "backend/wire/frames.h"

namespace glovebox::docker {
namespace {

bool IsPrivate(const std::string& seen, const char* own_link) {
  std::error_code error;
  return !seen.empty() && seen != std::filesystem::read_symlink(own_link, error).string();
}

// The kernel rounds sizes to whole pages.
bool AboutEqual(uint64_t seen, uint64_t wanted) {
  return std::max(seen, wanted) - std::min(seen, wanted) < static_cast<uint64_t>(getpagesize());
}

Finding JudgeLimits(const wire::Confinement& seen, const v1::Resources& wanted,
                    const Runtime& runtime) {
  uint64_t memory = 0;
  const bool passed = absl::SimpleAtoi(seen.memory_max(), &memory) &&
                      AboutEqual(memory, wanted.memory_bytes()) && seen.swap_max() == "0" &&
                      seen.pids_max() == absl::StrCat(HostTasks(runtime, wanted.pids())) &&
                      seen.cpu_max() == absl::StrCat(CpuQuotaMicros(wanted), " ", kCpuPeriodMicros);
  const auto shown = [](const std::string& value) { return value.empty() ? "absent" : value; };
  return {"container-limits", passed,
          absl::StrCat("memory.max ", shown(seen.memory_max()), ", memory.swap.max ",
                       shown(seen.swap_max()), ", cpu.max ", shown(seen.cpu_max()), ", pids.max ",
                       shown(seen.pids_max())),
          "use an engine with delegated cgroup v2 controllers and swap accounting",
          Waiver::kCgroupLimits};
}

}  // namespace

std::vector<Finding> JudgeConfinement(const wire::Confinement& seen, const ContainerSpec& spec,
                                      const Options& options) {
  const std::string fix = "remove what overrides this in the engine's configuration or runtime";
  const std::string ids =
      absl::StrJoin(std::vector(4, RunsAsRoot(spec.role) ? 0 : kSandboxUid), "\t");
  const bool set_up = spec.role == Role::kSetUp;
  const uint64_t shm = options.shared_memory ? options.limits.Get(Bound::kShm) : 0;
  const Runtime& runtime = RuntimeNamed(spec.runtime);
  const bool has_tmp = HasVolumes(spec.role) || spec.role == Role::kAgent;
  std::vector<Finding> findings = {
      {"container-protocol", seen.protocol() == wire::kProtocol,
       absl::StrCat("version ", seen.protocol()), "install the guest programs of this same build"},
      {"container-user", seen.uids() == ids && seen.gids() == ids,
       absl::StrCat("uid ", seen.uids().substr(0, seen.uids().find('\t')), ", gid ",
                    seen.gids().substr(0, seen.gids().find('\t'))),
       fix},
      {"container-capabilities",
       seen.bounding_capabilities() == (set_up ? "00000000000000fb" : "0000000000000000"),
       "bounding set " + seen.bounding_capabilities(), fix},
      {"container-no-new-privileges", seen.no_new_privileges() == "1",
       "NoNewPrivs " + seen.no_new_privileges(), fix},
      {"container-seccomp", seen.seccomp_mode() == "2", "mode " + seen.seccomp_mode(), fix},
      {"container-root", seen.root_read_only() || set_up,
       seen.root_read_only() ? "read-only" : "writable",
       // That of 2022, in which `ls` fails too, shows no root as read-only.
       runtime.own_kernel ? "use a runsc of July 2024 or later, or " + fix : fix},
      {"container-pid-namespace", seen.pid() == 1, absl::StrCat("init is process ", seen.pid()),
       fix},
      {"container-ipc-namespace",
       runtime.own_kernel || IsPrivate(seen.ipc_namespace(), "/proc/self/ns/ipc"),
       seen.ipc_namespace(), fix},
      {"container-cgroup-namespace",
       runtime.own_kernel || IsPrivate(seen.cgroup_namespace(), "/proc/self/ns/cgroup"),
       seen.cgroup_namespace(), fix},
      {"container-network", seen.interfaces().empty(),
       seen.interfaces().empty() ? "loopback only" : absl::StrJoin(seen.interfaces(), ", "), fix,
       spec.open_network ? std::optional(Waiver::kOpenNetwork) : std::nullopt},
      {"container-open-files", seen.open_files() == spec.resources.open_files(),
       absl::StrCat(seen.open_files()), fix},
      {"container-tmpfs",
       (!has_tmp || AboutEqual(seen.tmp_bytes(), spec.resources.tmp_bytes())) &&
           (shm == 0 || AboutEqual(seen.shm_bytes(), shm)),
       (!has_tmp ? "" : "/tmp " + FormatBytes(seen.tmp_bytes()) + ", ") + "/dev/shm " +
           FormatBytes(seen.shm_bytes()),
       fix},
      JudgeLimits(seen, spec.resources, runtime),
  };
  if (!runtime.own_kernel) return findings;
  // gVisor gives this fixed date.
  findings.insert(
      findings.begin(),
      {"container-kernel", absl::StrContains(seen.kernel(), "Sun Jan 10 15:06:54 PST 2016"),
       seen.kernel(), "give the engine this build's glovebox-runsc"});
  findings.push_back({"container-processes", seen.most_processes() == spec.resources.pids(),
                      absl::StrCat(seen.most_processes()), fix});
  return findings;
}

}  // namespace glovebox::docker
