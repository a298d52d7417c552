// The client's gRPC side. Private to client/lib.
#pragma once

#include <grpcpp/client_context.h>

#include <mutex>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "client/lib/client.h"
#include "client/lib/lease_keeper.h"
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
  const std::string& address() const { return address_; }

  // As LeaseKeeper's, unless the endpoint turns renewing off.
  void KeepLease(const std::string& session_id, absl::Duration lease = absl::ZeroDuration()) {
    if (renews_) leases_.Keep(session_id, lease);
  }
  // Until the result goes. `session_id` must outlive it.
  auto KeepLeaseMeanwhile(const std::string& session_id) {
    KeepLease(session_id);
    return absl::Cleanup([this, &session_id] {
      if (renews_) leases_.Release(session_id);
    });
  }
  LeaseKeeper& leases() { return leases_; }

  std::unique_ptr<v1::SessionService::Stub> sessions;
  std::unique_ptr<v1::ToolService::Stub> tools;

 private:
  absl::StatusOr<absl::Duration> Renew(const std::string& session_id, const std::stop_token& stop);

  std::string address_;
  bool renews_ = true;
  std::mutex mutex_;
  std::set<grpc::ClientContext*> calls_;
  bool cancelled_ = false;
  // Last, so that its thread ends before the rest goes.
  LeaseKeeper leases_{[this](const auto& id, const auto& stop) { return Renew(id, stop); }};
};

}  // namespace glovebox::client
