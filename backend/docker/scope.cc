#include "backend/docker/scope.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "backend/wire/observe.h"

namespace glovebox::docker {

absl::StatusOr<std::optional<Scope>> Scope::Find(engine::Engine& engine,
                                                 const std::string& container) {
  GB_ASSIGN_OR_RETURN(const engine::ContainerInfo info, engine.InspectContainer(container));
  struct stat socket {};
  if (stat(engine.socket().c_str(), &socket) != 0) return std::nullopt;
  const std::string manager = socket.st_uid == 0
                                  ? "system.slice"
                                  : absl::StrCat("user.slice/user-", socket.st_uid, ".slice/user@",
                                                 socket.st_uid, ".service/user.slice");
  Scope scope;
  scope.path_ = absl::StrCat("/sys/fs/cgroup/", manager, "/docker-", info.id, ".scope/");
  const std::string processes = "\n" + wire::ReadKernelFile(scope.path_ + "cgroup.procs") + "\n";
  absl::StatusOr<Fd> events = Open(scope.path_ + "memory.events", O_RDONLY);
  if (!events.ok() || info.pid == 0 ||
      !absl::StrContains(processes, absl::StrCat("\n", info.pid, "\n")))
    return std::nullopt;
  scope.events_ = *std::move(events);
  return scope;
}

std::optional<int64_t> Scope::Number(const char* file, const char* key) const {
  int64_t number = 0;
  if (!absl::SimpleAtoi(wire::KernelField(wire::ReadKernelFile(path_ + file), key), &number))
    return std::nullopt;
  return number;
}

void Scope::Describe(wire::Confinement& seen) const {
  seen.set_memory_max(wire::ReadKernelFile(path_ + "memory.max"));
  seen.set_swap_max(wire::ReadKernelFile(path_ + "memory.swap.max"));
  seen.set_cpu_max(wire::ReadKernelFile(path_ + "cpu.max"));
  seen.set_pids_max(wire::ReadKernelFile(path_ + "pids.max"));
}

void Scope::Report(wire::End& end) const {
  if (const std::optional<int64_t> now = Number("cpu.stat", "usage_usec ");
      now && cpu_micros_before_)
    end.set_cpu_micros(*now - *cpu_micros_before_);
  if (const std::optional<int64_t> peak = Number("memory.peak", ""))
    end.set_peak_memory_bytes(static_cast<uint64_t>(*peak));
  end.set_memory_hit(out_of_memory_);
}

bool Scope::OutOfMemory() {
  if (!events_.valid()) return out_of_memory_;
  const std::string events = ReadAt(events_.get(), 0, 4096).value_or("");
  if (events.empty()) events_.Close();  // Or poll would report it for ever.
  const std::string count = wire::KernelField(events, "oom ");
  out_of_memory_ = out_of_memory_ || (!count.empty() && count != "0");
  return out_of_memory_;
}

}  // namespace glovebox::docker
