// What each container and volume is, in the engine's terms. Every confinement is set here.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "backend/docker/options.h"
#include "backend/engine/engine.h"
#include "backend/sandbox/labels.h"
#include "backend/sandbox/session.h"

namespace glovebox::docker {

enum class Role {
  kCommand,
  kFiles,
  kStore,
  kImport,  // A store with every volume, and perhaps a source. It lives only while it copies.
  kAgent,   // Confined like a command, but with an image of its own, and scratch space for volumes.
  kProbe,   // Confined like a command, but with no volume; it only reports.
  kLoopback,  // Like a probe, but it stays, so that commands can share its network namespace.
  // These have the session's image, no volume and no network, and run as the container's root.
  kSurvey,  // Otherwise confined like a command. Also, never started, it lends the image's files.
  kSetUp,   // With a writable root, and the capabilities to own and change any file in it.
};

inline bool RunsAsRoot(Role role) { return role == Role::kSurvey || role == Role::kSetUp; }
inline bool HasVolumes(Role role) {
  return role != Role::kProbe && role != Role::kLoopback && role != Role::kAgent &&
         !RunsAsRoot(role);
}

// What checking the gates established, and containers depend on.
struct Host {
  std::string toolbox_image;
  std::set<std::string> settable_limits;  // Of memory, swap, cpu and pids.
  // Whether the gates still hold. An engine may have been restarted with other settings.
  std::function<absl::Status()> recheck;
  std::set<std::string> runtimes = {};  // The engine's.
};

// What a container of Role::kImport sees. At most one of the two.
struct Import {
  std::string checkout = {};   // A folder on the host.
  std::string parent_id = {};  // A session.
};

struct ContainerSpec {
  Role role;
  std::string session_id;
  std::string name;
  std::string image;
  v1::Resources resources;
  std::set<std::string> settable_limits = {};
  Import import = {};
  v1::ImageSettings settings = {};
  bool open_network = false;
  std::string loopback = {};  // The container whose network it joins.
  std::string runtime = {};
};

struct VolumeSpec {
  std::string name;
  engine::Labels labels;
  std::map<std::string, std::string> options;
};

// Selects all that belongs to one session.
engine::Labels SessionLabels(const std::string& session_id);

std::vector<VolumeSpec> VolumesFor(const Options& options, const std::string& session_id,
                                   const Shape& shape);

// The spec of one more container, with a new name.
ContainerSpec NewContainer(const Options& options, const Host& host, Role role,
                           const std::string& session_id, const Shape& shape);

// The body of the engine's create call.
std::string CreateBody(const Options& options, const ContainerSpec& spec);

// The CPU time allowed in each period of kCpuPeriodMicros.
inline constexpr int64_t kCpuPeriodMicros = 100'000;
int64_t CpuQuotaMicros(const v1::Resources& resources);

}  // namespace glovebox::docker
