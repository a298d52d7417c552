#pragma once

#include <string>

#include "backend/base/status.h"

namespace glovebox::worker {

// A new key, and a certificate for it that it signed itself, both in PEM. Each end of a worker's
// connection trusts just the other's certificate, so there is no authority whose key could leak.
struct Identity {
  std::string certificate;
  std::string key;
};

// A server's certificate is for client::kWorkerName and 127.0.0.1.
enum class Side { kServer, kClient };
absl::StatusOr<Identity> NewIdentity(Side side);

}  // namespace glovebox::worker
