#pragma once

#include <string>
#include <vector>

#include "backend/sandbox/limits.h"
#include "backend/sandbox/waivers.h"

namespace glovebox::server {

// What the operator allows.
struct Policy {
  Waivers waivers;
  Limits limits;
  std::vector<std::string> images;
  bool allow_image_add = false;
  bool full_tree = false;  // For a request that does not say.
  std::vector<std::string> checkout_roots;

  bool shared() const { return waivers.Has(Waiver::kSharedWorker); }
};

}  // namespace glovebox::server
