// The few host files that command containers mount, read-only.
#pragma once

#include <string>

#include "backend/docker/options.h"

namespace glovebox::docker {

inline constexpr char kHostname[] = "glovebox";

// Writes glovebox-init, hosts, passwd and group below the state folder.
absl::Status InstallGuestFiles(const Options& options);

std::string GuestFile(const Options& options, const std::string& name);

}  // namespace glovebox::docker
