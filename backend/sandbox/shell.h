// The shell code that Glovebox puts around a command.
#pragma once

#include <string>
#include <vector>

#include "backend/sandbox/run.h"
#include "glovebox/v1/images.pb.h"

namespace glovebox {

// What init is to run: the command, in the continuing shell if it asks, after any `shell_init`.
std::vector<std::string> WrappedArgv(const v1::ImageSettings& settings, const Command& command);

}  // namespace glovebox
