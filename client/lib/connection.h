// The client's gRPC side. Private to client/lib.
#pragma once

#include <grpcpp/client_context.h>

#include <mutex>
#include <set>

#include "client/lib/client.h"
#include "glovebox/v1/services.grpc.pb.h"

namespace glovebox::client {

class Client::Connection {
 public:
  // One call's context, which Cancel can reach for as long as it lives.
  class Call {
   public:
    explicit Call(Connection& connection, bool cancellable = true);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    grpc::ClientContext* context() { return &context_; }
    // The call's status, with the daemon's reason and a message that is safe to print.
    absl::Status Translate(const grpc::Status& status) const;

   private:
    Connection& connection_;
    grpc::ClientContext context_;
  };

  static absl::StatusOr<std::unique_ptr<Connection>> Open(const Endpoint& endpoint);
  void Cancel();

  std::unique_ptr<v1::SessionService::Stub> sessions;
  std::unique_ptr<v1::ToolService::Stub> tools;

 private:
  std::string address_;
  std::mutex mutex_;
  std::set<grpc::ClientContext*> calls_;
  bool cancelled_ = false;
};

}  // namespace glovebox::client
