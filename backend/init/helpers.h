// What the daemon runs as a command, where it cannot count on any program of the image's.
#pragma once

#include <string>
#include <vector>

#include "backend/base/status.h"
#include "backend/wire/guest.pb.h"

namespace glovebox::init {

// "read PATH OFFSET LIMIT MAX_BYTES" prints a line with the file's size and how many lines remain,
// then the content. "survey" and "trial SHELL" print an ImageReport. A failure is the reason, a
// space and the message on stderr. Returns the exit status.
int RunHelper(const std::vector<std::string>& words);

// For root, which can read what a command cannot: its start-up files, and repositories.
wire::ImageReport SurveyImage();
// For a command: what it finds on its PATH, and what it cannot reach.
wire::ImageReport TryImage(const std::string& shell);

}  // namespace glovebox::init
