#pragma once

#include "backend/toolbox/resolver.h"
#include "glovebox/v1/sessions.pb.h"

namespace glovebox::toolbox {

// Bundles the requested files in request order, folders depth-first by name, each file once.
// Any link or special file fails the whole call. The request's limits must be set.
absl::StatusOr<v1::CollectArtifactsResponse> CollectArtifacts(
    const Roots& roots, const v1::CollectArtifactsRequest& request);

}  // namespace glovebox::toolbox
