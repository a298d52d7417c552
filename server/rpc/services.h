// The gRPC services. They only translate; the rules are in server/job/.
#pragma once

#include <memory>

#include "server/job/worker.h"

namespace grpc {
class Service;
}

namespace glovebox::server {

// Each serves one gRPC server. `worker` must outlive it.
std::unique_ptr<grpc::Service> MakeSessionService(Worker& worker);
std::unique_ptr<grpc::Service> MakeToolService(Worker& worker);

}  // namespace glovebox::server
