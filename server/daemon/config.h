// gloveboxd's TOML configuration. docs/configuration.md lists the keys.
#pragma once

#include <string>

#include "backend/docker/options.h"
#include "server/job/worker.h"

namespace glovebox::server {

struct ListenConfig {
  std::string control_socket;  // Absolute paths.
  std::string agent_socket;
  std::string agent_group;  // If set, its members may use the agent socket.
};

struct Config {
  std::string log_level = "info";
  ListenConfig listen;
  docker::Options docker;
  Policy policy;
};

// An error starts with "`file_name`:LINE:" and names the key. An unknown key is an error.
absl::StatusOr<Config> ParseConfig(absl::string_view text, const std::string& file_name);

}  // namespace glovebox::server
