// What the two programs behind `glovebox` share.
#pragma once

#include <optional>
#include <span>

#include "client/cli/invocation.h"

namespace glovebox::cli {

// Prepares the process, and runs the one of `subcommands` that `words` start with. Returns the exit
// status, or nothing if there is no such subcommand.
std::optional<int> Dispatch(std::span<const Subcommand* const> subcommands,
                            const std::vector<std::string>& words);

}  // namespace glovebox::cli
