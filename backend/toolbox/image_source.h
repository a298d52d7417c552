// A project that is installed in place in an image, as a session's source.
#pragma once

#include "backend/toolbox/baseline.h"
#include "backend/toolbox/unpacker.h"

namespace glovebox::toolbox {

// For a tar of the project's folder: its files go to `workspace`, and its .git aside.
UnpackPlan PlanImageFolder(const Baseline& baseline, const std::string& workspace,
                           uint64_t max_bytes, uint64_t max_entries);

// Once that is unpacked: makes HEAD's files, as they are in the workspace, the baseline, keeps all
// else out of the patch, and deletes the .git with its history.
absl::StatusOr<v1::CreateSessionResponse> BindImageFolder(Baseline& baseline, wire::Bind bind);

}  // namespace glovebox::toolbox
