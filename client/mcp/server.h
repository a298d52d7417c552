// A session's tools as a Model Context Protocol server: JSON-RPC, one message to a line.
#pragma once

#include <functional>
#include <string>

#include "backend/base/deadline.h"
#include "client/lib/client.h"

namespace glovebox::mcp {

struct Options {
  std::string session_id;
  int input = 0;
  int output = 1;
  std::string version = {};
  std::string instructions = {};  // For the model.
  // Called when a tool may have changed files, and no call has been under way for a few seconds.
  std::function<void()> on_quiet = [] {};
};

// Serves until the input has ended and every call is answered, or the output is closed, or `stop`
// passes. No call is under way afterwards.
absl::Status Serve(client::Client& client, const Options& options, const Deadline& stop);

}  // namespace glovebox::mcp
